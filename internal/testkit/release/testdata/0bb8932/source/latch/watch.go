package latch

import (
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A watch is a group's part in one name: its running handles and its calls.
//
// One errand at a time edits or reads the latch, for all calls that have gathered,
// so a group never outbids itself, and views reach the handles in order. Beside it
// one errand at a time carries the arrivals.
type watch struct {
	clock.Timer
	name    string
	handles map[*Latch]struct{}

	arrivals []*call
	doubtful []*call // arrivals that did not count at once, and wait for a read
	edits    []*call
	arriving *errand
	editing  *errand

	readAt   clock.Time           // when the handles need a read, at the latest
	full     []store.Announcement // per node, its last word that the latch is full
	pauses   backoff.BackOff
	resumeAt clock.Time // after a failure

	ready bool // it is in the coordinator's line
}

func newWatch(name string) *watch {
	return &watch{name: name, handles: map[*Latch]struct{}{}, readAt: clock.Never}
}

// readBy makes sure that a read starts by at.
func (c *coordinator) readBy(w *watch, at clock.Time) {
	w.readAt = min(w.readAt, at)
	c.timers.Set(w, min(w.Due(), w.readAt))
}

// serve sends the errands that w needs, and forgets it once it needs none.
func (c *coordinator) serve(w *watch, now clock.Time) {
	if now < w.resumeAt && !slices.ContainsFunc(w.edits, func(m *call) bool { return !m.patient }) {
		c.timers.Set(w, w.resumeAt)
		return
	}
	if w.arriving == nil {
		c.sendArrivals(w, now)
	}
	if w.editing == nil {
		c.sendEdits(w, now)
	}
	switch {
	case w.editing != nil:
		c.timers.Set(w, clock.Never)
	case len(w.handles) > 0:
		c.timers.Set(w, w.readAt)
	case w.arriving == nil:
		delete(c.watches, w.name)
		c.timers.Remove(w)
	default:
		c.timers.Set(w, clock.Never)
	}
}

func (w *watch) pause(now clock.Time) {
	if w.pauses == nil {
		w.pauses = link.NewBackOff(2*time.Millisecond, 200*time.Millisecond)
	}
	w.resumeAt = now.Add(w.pauses.NextBackOff())
}

func abandoned(m *call) bool { return m.ctx.Err() != nil }

// learn tells the handles what a view says.
func (w *watch) learn(v *register.View) {
	for l := range w.handles {
		if l.learn(v) {
			delete(w.handles, l)
		}
	}
}

// opened tells the handles of a round that it has opened.
func (w *watch) opened(round store.Round) {
	for l := range w.handles {
		if l.header.Round == round {
			l.finish(nil)
			delete(w.handles, l)
		}
	}
}
