package latch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/link"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/register"
	"github.com/quorate/quorate/internal/store"
)

// sampleSize is how many missing ids the error of a Wait names.
const sampleSize = 5

// An arrivalErrand carries arrivals of one round.
type arrivalErrand struct {
	errand
	register.Arrivals
}

func (c *coordinator) sendArrivals(w *watch, now clock.Time) {
	var header *store.Header
	var calls, later []*call
	taken := 0
	for ; taken < len(w.arrivals) && len(calls) < store.PageSize; taken++ {
		switch m, h := w.arrivals[taken], &w.arrivals[taken].from.header; {
		case abandoned(m):
		case h.Deadline != 0 && h.Deadline <= c.group.NodeTime(now) && !m.checked:
			w.doubtful = append(w.doubtful, m) // the read fails the round, before this could open it
		case header == nil || header.Round == h.Round:
			header, calls = h, append(calls, m)
		default:
			later = append(later, m)
		}
	}
	clear(w.arrivals[:taken])
	if w.arrivals = append(w.arrivals[taken:], later...); calls == nil {
		return
	}
	e := &arrivalErrand{errand: errand{watch: w, calls: calls}}
	members := c.membersOf(calls, now)
	w.arriving = c.start(&e.errand, func(ctx context.Context) message {
		e.Arrivals, e.err = c.register.Arrive(ctx, w.name, header, members)
		return e
	})
}

// membersOf returns what to send for calls. New count-downs share a bundle, but
// not in an outage: one that is given up there must not go out later with the rest.
func (c *coordinator) membersOf(calls []*call, now clock.Time) (members []store.Member) {
	size := quorum.Count(calls, func(m **call) bool { return (*m).arrival.member == "" })
	if size > 1 && c.away(now) != nil {
		size = 1
	}
	bundle, room := store.Member(""), 0
	for _, m := range calls {
		if m.arrival.member == "" {
			if room == 0 {
				c.bundles++
				bundle, room = store.Bundle(size, c.group.ID, c.bundles), size
			}
			m.arrival.member, room = bundle, room-1
		}
		if last := len(members) - 1; last < 0 || members[last] != m.arrival.member {
			members = append(members, m.arrival.member)
		}
	}
	return members
}

func (e *arrivalErrand) handle(c *coordinator, now clock.Time) {
	w := e.watch
	w.arriving, w.arrivals = nil, append(w.arrivals, c.recall(&e.errand, now)...)
	if e.err != nil {
		return
	}
	if e.Counted {
		w.pauses = nil
	}
	if e.Opened {
		w.opened(e.calls[0].from.header.Round)
	}
	for _, m := range e.calls {
		finished, failure := false, error(nil)
		if e.Counted {
			m.from.narrow(e.Left)
		} else {
			finished, failure = m.from.state()
		}
		switch {
		case slices.Contains(e.Strangers, m.arrival.member):
			m.reply <- result{err: stranger(m.arrival.member)}
		case e.Counted || finished && failure == nil:
			m.reply <- result{}
		default:
			if m.checked { // a read has not helped, so somebody is at work
				w.pause(now)
			}
			w.doubtful = append(w.doubtful, m)
		}
	}
}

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
	e := &editErrand{errand: errand{watch: w, calls: calls}, began: now}
	if len(w.handles) > 0 && w.readAt <= now {
		e.wanted = 1 // the handles
	} else if len(calls) == 0 {
		return
	}
	w.readAt = clock.Never

	change, sample := register.Change{}, false
	for _, m := range calls {
		if sample = sample || m.sample; m.spec != nil {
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
