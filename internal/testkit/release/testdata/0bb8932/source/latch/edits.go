package latch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// sampleSize is how many missing ids the error of a Wait names.
const sampleSize = 5

// An editErrand applies the edits of its calls, one after the other, as one change.
type editErrand struct {
	errand
	began   clock.Time
	view    register.View
	missing []string
}

func (c *coordinator) sendEdits(w *watch, now clock.Time) {
	calls := slices.DeleteFunc(append(w.edits, w.doubtful...), abandoned)
	w.edits, w.doubtful = nil, nil
	readDue := len(w.handles) > 0 && w.readAt <= now
	if !readDue && len(calls) == 0 {
		return
	}
	e := &editErrand{errand: errand{watch: w, calls: calls}, began: now}
	if readDue {
		e.wanted = 1 // the handles
	}
	w.readAt = clock.Never

	change, sample := register.Change{}, false
	for _, m := range calls {
		sample = sample || m.sample
		if m.spec != nil {
			change.Creates = len(w.handles) == 0
		}
		if m.roster != nil {
			if change.Rosters == nil {
				change.Rosters = map[store.Tag][]store.Member{}
			}
			change.Rosters[m.spec.RosterTag()] = m.roster
		}
	}
	change.Edit = func(v register.View) store.Header {
		overdue := register.Overdue(c.group.NodeTime(c.group.Clock.Now()))
		v = v.After(overdue)
		for _, m := range calls {
			if m.edit != nil && !abandoned(m) {
				v = v.After(m.edit)
			}
		}
		return v.After(overdue).Header
	}
	w.editing = c.start(&e.errand, func(ctx context.Context) message {
		if e.view, e.err = c.register.Apply(ctx, w.name, change); e.err == nil && sample {
			ctx, cancel := context.WithTimeout(ctx, lastLook/2)
			defer cancel()
			e.missing, _ = c.register.Missing(ctx, w.name, &e.view, sampleSize)
			e.missing = e.missing[:min(len(e.missing), sampleSize)]
		}
		return e
	})
}

func (e *editErrand) handle(c *coordinator, now clock.Time) {
	w, v := e.watch, &e.view
	w.editing = nil
	for _, m := range c.recall(&e.errand, now) {
		m.handle(c, now)
	}
	if e.err != nil {
		w.readAt = now
		// A read that has queued behind silent nodes for long need not wait for them again.
		w.edits = slices.DeleteFunc(w.edits, func(m *call) bool {
			late := !m.patient && errors.Is(e.err, quorum.ErrNoQuorum) && now.Sub(m.began) > link.Patience/3
			if late {
				m.reply <- result{err: e.err}
			}
			return late
		})
		if quorum.Permanent(e.err) {
			for l := range w.handles {
				l.finish(l.wrap(e.err))
			}
			clear(w.handles)
		}
		return
	}

	w.learn(v)
	w.readAt = min(w.readAt, e.began.Add(v.KeepAlive()))
	if untilDeadline := v.Deadline.Sub(c.group.NodeTime(now)); v.Deadline != 0 && untilDeadline < v.KeepAlive() {
		w.readAt = min(w.readAt, now.Add(untilDeadline+time.Millisecond))
	}
	for _, m := range e.calls {
		r := result{view: v, missing: e.missing}
		switch {
		case m.arrival != nil && v.OutcomeOf(m.from.header.Round) == store.Running:
			m.checked, w.arrivals = true, append(w.arrivals, m)
			continue
		case m.arrival != nil:
			r.err = failure(v, m.from.header.Round)
		case abandoned(m):
			continue // its edit may have been left out
		case m.join != nil:
			if r.handle, r.err = m.join(v); r.err == nil && !r.handle.learn(v) {
				m.joined, w.handles[r.handle] = r.handle, struct{}{}
			}
		}
		m.reply <- r
	}
	if len(w.arrivals) == 0 {
		w.pauses = nil
	}
	w.checkFull(c.group)
}
