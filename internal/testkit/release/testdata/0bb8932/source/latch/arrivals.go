package latch

import (
	"context"
	"slices"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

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
	w.arrivals = append(w.arrivals[taken:], later...)
	if calls == nil {
		return
	}
	e := &arrivalErrand{errand: errand{watch: w, calls: calls}}
	members := c.membersOf(calls)
	w.arriving = c.start(&e.errand, func(ctx context.Context) message {
		e.Arrivals, e.err = c.register.Arrive(ctx, w.name, header, members)
		return e
	})
}

// membersOf returns what to send for calls. New count-downs share a bundle, but
// not in an outage: one that is given up there must not go out later with the rest.
func (c *coordinator) membersOf(calls []*call) (members []store.Member) {
	size := quorum.Count(calls, func(m **call) bool { return (*m).arrival.member == "" })
	if size > 1 && c.away() != nil {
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
		finished, err := false, error(nil)
		if e.Counted {
			m.from.narrow(e.Left)
		} else {
			finished, err = m.from.state()
		}
		switch {
		case slices.Contains(e.Strangers, m.arrival.member):
			m.reply <- result{err: stranger(m.arrival.member)}
		case e.Counted || finished && err == nil:
			m.reply <- result{}
		default:
			if m.checked { // a read has not helped, so somebody is at work
				w.pause(now)
			}
			w.doubtful = append(w.doubtful, m)
		}
	}
}
