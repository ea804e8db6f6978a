package rwlock

import (
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
)

const (
	// leastHalt is the shortest time for which a lane may halt for the others.
	leastHalt = 5 * time.Millisecond
	// fullPause is how long it stays away from a node whose mailbox is full.
	fullPause = 10 * time.Millisecond
)

// A lane carries one batch at a time to a node, and its answer back.
//
// Lanes go in waves. A lane that is back first halts until a majority is, which
// a new order would have to wait for anyway. Left to drift apart, they make the
// average caller wait out half a round trip before its own begins.
type lane struct {
	request link.Request
	answer  link.Answer // written by the node's actor, before it sends the lane as a message

	wave      uint64     // of its last batch
	haltUntil clock.Time // at the latest, so that hung nodes do not hold up a release

	resumeAt clock.Time // after the node's mailbox was full
}

// departure returns when a node's next batch may leave.
func (c *coordinator) departure(node int) clock.Time {
	switch l, p := &c.lanes[node], &c.table.peers[node]; {
	case p.busy() || len(p.outbox) == 0:
		return clock.Never
	case l.wave == c.wave && quorum.Lost(len(c.lanes), quorum.Count(c.table.peers, (*peer).busy)):
		return max(l.resumeAt, l.haltUntil)
	default:
		return l.resumeAt
	}
}

// nextDeparture returns when the first batch may leave.
func (c *coordinator) nextDeparture() clock.Time {
	next := clock.Never
	for i := range c.lanes {
		next = min(next, c.departure(i))
	}
	return next
}

// dispatch sends the batches that may leave. It picks them all first, or one that
// has just left would halt the next, and the two would take turns for good.
func (c *coordinator) dispatch(now clock.Time) {
	due, wave := make([]int, 0, 7), c.wave
	for i := range c.lanes {
		if c.departure(i) <= now {
			due, wave = append(due, i), max(wave, c.lanes[i].wave+1)
		}
	}
	for _, i := range due {
		l := &c.lanes[i]
		if l.request.Locks = c.table.nextBatch(i, now); l.request.Locks == nil {
			continue
		}
		if c.group.Nodes[i].Post(&l.request) != nil {
			c.table.failed(i, link.ErrAgain, true, now)
			l.resumeAt = now.Add(fullPause)
			continue
		}
		c.wave, l.wave = wave, wave
	}
}

func (l *lane) handle(c *coordinator, now clock.Time) {
	a, p := &l.answer, &c.table.peers[l.answer.Node]
	l.haltUntil = now.Add(max(now.Sub(p.stamp), leastHalt))
	switch {
	case a.Err != nil:
		c.table.failed(a.Node, a.Err, a.Unsent, now)
	case p.retiredAt != clock.Never:
		c.table.replied(a.Node, link.ErrRetired, now)
	default:
		c.table.replied(a.Node, a.Standing.Distrust[link.Locks], now)
	}
}
