package latch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/link"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/register"
	"github.com/quorate/quorate/internal/store"
	"github.com/quorate/quorate/node"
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

// An errand is a goroutine that runs the register protocol for some calls.
type errand struct {
	watch  *watch
	calls  []*call
	wanted int // by so many; at zero it is cancelled
	cancel context.CancelFunc
	err    error
}

func (e *errand) carried() []*call {
	if e == nil {
		return nil
	}
	return e.calls
}

func (c *coordinator) start(e *errand, run func(context.Context) message) *errand {
	var ctx context.Context
	ctx, e.cancel = context.WithCancel(c.life)
	for _, m := range e.calls {
		m.errand = e
	}
	e.wanted += len(e.calls)
	c.running++
	c.errands.Go(func() { c.send(run(ctx)) })
	return e
}

// recall takes an errand back. If it has failed, recall returns the calls to try again,
// and answers the others.
func (c *coordinator) recall(e *errand, now clock.Time) (again []*call) {
	w := e.watch
	e.cancel()
	c.running--
	c.crowd.Answered(len(e.calls))
	c.wake(w)
	for _, m := range e.calls {
		m.errand = nil
		if e.err == nil {
			continue
		}
		if m.patient && (errors.Is(e.err, node.ErrNoQuorum) || errors.Is(e.err, context.Canceled)) && !quorum.Permanent(e.err) {
			m.checked, again = false, append(again, m)
		} else if m.ctx.Err() == nil {
			m.reply <- result{err: e.err}
		}
	}
	if e.err != nil && e.wanted > 0 {
		w.pause(now)
	}
	return again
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
