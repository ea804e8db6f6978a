package rwlock

import (
	"errors"
	"slices"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A peer is the table's side of one node. One batch at a time is in flight to
// it, and the next is made from the claims' state only when that is back. So
// orders keep their sequence, what is no longer wanted is never sent, and a
// hung node gathers nothing.
type peer struct {
	outbox []*claim
	batch  store.LockBatch
	flight []parcel // one per order of batch, until it is answered
	stamp  clock.Time

	trouble   error
	confirmed clock.Time // when trouble was last seen
	silent    bool       // the trouble is only that the batch in flight is overdue
	retiredAt clock.Time // grants asked for from then on do not count
}

// busy reports whether a batch is in flight.
func (p *peer) busy() bool { return len(p.flight) > 0 }

// A parcel is an order in flight.
type parcel struct {
	claim     *claim
	version   uint32
	wasLanded bool
}

// enlist clears out gone claims before the outbox grows, as a hung node's is never loaded.
func (t *table) enlist(node int, c *claim) {
	p := &t.peers[node]
	if len(p.outbox) == cap(p.outbox) {
		p.outbox = slices.DeleteFunc(p.outbox, func(c *claim) bool { return c.phase == gone })
		p.outbox = slices.Grow(p.outbox, len(p.outbox))
	}
	p.outbox = append(p.outbox, c)
}

// nextBatch returns what to send to a node, or nil. Each batch must be followed
// by replied or failed.
func (t *table) nextBatch(node int, now clock.Time) *store.LockBatch {
	p := &t.peers[node]
	if p.busy() || len(p.outbox) == 0 {
		return nil
	}
	t.load(node)
	if len(p.flight) == 0 {
		return nil
	}
	t.batches++
	b := &p.batch
	b.Stamp, b.Fields, b.Orders = max(now, p.stamp+1), b.Fields[:0], b.Orders[:0]
	for _, sent := range p.flight {
		if l := sent.claim.lock; l.batch != t.batches {
			l.batch, l.rank, b.Fields = t.batches, len(b.Fields), append(b.Fields, l.field)
		}
	}
	if len(b.Fields) < len(p.flight) {
		slices.SortStableFunc(p.flight, func(a, b parcel) int { return a.claim.lock.rank - b.claim.lock.rank })
	}
	for i, sent := range p.flight {
		c := sent.claim
		verb, mode := c.order(&c.seats[node], t.reachable)
		c.seats[node].sent(verb, mode, b.Stamp)
		last := i+1 == len(p.flight) || p.flight[i+1].claim.lock != c.lock
		b.Orders = append(b.Orders, store.Order{Verb: verb, Mode: mode, Last: last, Term: c.term, Key: &c.key})
	}
	p.stamp = b.Stamp
	return b
}

// load moves claims from a node's outbox to its flight. The drops go together, as
// the script is quicker with orders that are alike.
func (t *table) load(node int) {
	p, taken := &t.peers[node], 0
	for ; taken < len(p.outbox) && len(p.flight)+len(t.drops) < store.MaxOrders; taken++ {
		c := p.outbox[taken]
		s := &c.seats[node]
		s.listed = false
		if verb, _ := c.order(s, t.reachable); verb == store.Drop {
			t.drops = append(t.drops, parcel{c, c.version, s.landed})
		} else if verb != 0 {
			p.flight = append(p.flight, parcel{c, c.version, s.landed})
		}
	}
	p.outbox, p.flight = slices.Delete(p.outbox, 0, taken), append(p.flight, t.drops...)
	t.drops = slices.Delete(t.drops, 0, len(t.drops))
}

// replied takes the statuses of the batch in flight. They count for nothing if
// the node has trouble, such as sitting out.
func (t *table) replied(node int, trouble error, now clock.Time) {
	p := &t.peers[node]
	t.setTrouble(node, trouble, now)
	t.land(node, now, func(i int, sent parcel, s *seat) {
		c, status := sent.claim, p.batch.Statuses[i]
		s.acked, s.damaged, s.blocker = sent.version, status.Damaged, ""
		if s.verb == store.Drop {
			s.landed = false
		}
		if trouble == nil && s.stamp == p.stamp {
			if s.until < s.stamp { // unless a push has overtaken this reply
				s.blocker = status.Blocker
			}
			t.hear(c, node, status, now)
		}
		if s.askAt == clock.Never {
			s.askAt = c.nextAsk(s, status, now)
		}
	})
}

// failed takes the news that the batch in flight has no reply. The claims then
// say again what they want by now; the node's actor does the pacing.
func (t *table) failed(node int, err error, unsent bool, now clock.Time) {
	t.land(node, now, func(_ int, sent parcel, s *seat) {
		s.askAt = now
		if unsent {
			s.landed = sent.wasLanded
		}
	})
	if !errors.Is(err, link.ErrAgain) {
		t.setTrouble(node, err, now)
	} else if t.peers[node].silent {
		t.setTrouble(node, nil, now) // it has spoken, and no other batch may come to say so
	}
}

// land ends the flight to a node.
func (t *table) land(node int, now clock.Time, each func(int, parcel, *seat)) {
	p := &t.peers[node]
	for i, sent := range p.flight {
		if c := sent.claim; c.phase != gone {
			each(i, sent, &c.seats[node])
			t.review(c, now)
		}
	}
	clear(p.flight)
	clear(p.batch.Orders)
	p.flight = p.flight[:0]
}

// pushed takes a node's notice. One about an earlier order is stale: the entry
// may have yielded or expired since.
func (t *table) pushed(node int, notice store.Notice, now clock.Time) {
	if c := t.claims[notice.Serial]; c != nil && (notice.Revoked || c.seats[node].stamp == notice.Stamp) {
		t.hear(c, node, notice.Status, now)
		t.review(c, now)
	}
}

func (t *table) hear(c *claim, node int, status store.Status, now clock.Time) {
	s := &c.seats[node]
	switch {
	case status.Revoked && c.phase == holding:
		t.tell(c, lost, errRevoked)
		c.phase, c.end, c.patience = revoked, now.Add(c.term), clock.Never
	case s.stamp < t.peers[node].retiredAt && (c.phase == waiting || c.phase == holding):
		c.take(s, status, now)
	}
}

// changed takes a node's new standing. As pushes may have been lost, the claims
// that lack its grant ask again.
func (t *table) changed(node int, trouble error, retiredAt, now clock.Time) {
	p := &t.peers[node]
	p.retiredAt = retiredAt
	if trouble != nil || !p.silent {
		t.setTrouble(node, trouble, now)
	}
	t.reviewAll(now, func(c *claim) {
		s := &c.seats[node]
		if askedFor := s.until.Add(-c.validFor()); s.until != 0 && askedFor >= retiredAt {
			s.until, s.writeUntil = 0, 0
		}
		if trouble == nil && s.until <= now {
			s.askAt = now
		}
	})
}

// overdueAt returns when the batch in flight makes a node count as silent.
func (t *table) overdueAt(p *peer) clock.Time {
	if !p.busy() || p.trouble != nil {
		return clock.Never
	}
	return p.stamp.Add(t.overdue)
}

// setTrouble notes how a node is. When the majority goes, the waiters leave the
// nodes' queues; when it is back they rejoin, with their old tickets.
func (t *table) setTrouble(node int, trouble error, now clock.Time) {
	p := &t.peers[node]
	if trouble == nil && p.trouble == nil {
		return
	}
	p.trouble, p.confirmed, p.silent = trouble, now, false
	was := t.reachable
	t.reachable = !quorum.Lost(len(t.peers), quorum.Count(t.peers, func(p *peer) bool { return p.trouble != nil }))
	if was != t.reachable || !t.reachable && p.trouble != nil {
		t.reviewAll(now, func(c *claim) {
			for i := range c.seats {
				if c.phase == waiting && was != t.reachable && !c.try {
					c.seats[i].askAt = now
				}
			}
		})
	}
}

// drained reports whether every leaving claim has been dropped by a majority,
// and whether also by all the nodes that are not in trouble.
func (t *table) drained() (majority, all bool) {
	majority, all = true, true
	for _, c := range t.claims {
		landed := 0
		for i := range c.seats {
			if c.seats[i].landed {
				landed++
				all = all && t.peers[i].trouble != nil
			}
		}
		majority = majority && !quorum.Lost(len(c.seats), landed)
	}
	return majority, majority && all
}
