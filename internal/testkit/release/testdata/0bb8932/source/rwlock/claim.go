package rwlock

import (
	"container/list"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A phase is how far a claim has come.
type phase uint8

const (
	queued  phase = iota // behind an older waiter of this group; the nodes know nothing
	waiting              // sends WAIT
	holding              // sends HOLD
	revoked              // has ended, but keeps its entry until its holder lets go
	leaving              // sends DROP
	gone
)

// A claim is one call for a lock, from the asking until the nodes have dropped
// its entry. Like the table that holds it, it is pure: it has no goroutine,
// channel or clock, and changes only by the events that it is given.
type claim struct {
	clock.Timer // of its next review

	// Set by the caller.
	name    string
	mode    store.Mode
	term    time.Duration
	maxHold time.Duration // or zero
	try     bool
	owner   *hold

	phase  phase
	serial store.Serial
	key    store.Key
	lock   *lock
	seats  []seat // one per node
	began  clock.Time
	end    clock.Time // of the lease, while holding; of the resending, after that
	limit  clock.Time // of the lease, however often it is renewed

	version   uint32     // rises whenever the nodes must acknowledge something new
	awaited   bool       // a caller waits for a majority to acknowledge this version
	verdict   error      // what that caller is then told
	patience  clock.Time // when a Try, an upgrade or a refused Try's DROP stops waiting
	upgrading bool
	upgraded  bool // some node may still have granted it only as a reader

	place   *list.Element   // in its lock's queue, while queued
	retries backoff.BackOff // of a Try
}

// A seat is what a claim knows of its entry on one node.
type seat struct {
	stamp      clock.Time // of the last order sent; statuses with another are stale
	askAt      clock.Time
	until      clock.Time // when the node's grant runs out
	writeUntil clock.Time // likewise, counting only a grant to write
	blocker    string
	acked      uint32     // the version of the last order that the node answered
	verb       store.Verb // of the last order sent
	landed     bool       // the node may have the entry
	listed     bool       // in the node's outbox
	damaged    bool
}

// collectAfter is how long a new holder waits for a node's own push before it
// sends HOLD there. In a hand-off that push is normally on its way.
const collectAfter = 2 * time.Millisecond

// margin is the part of a term that a holder gives up: 2% for clocks that run at
// different rates, and some time for being told before anybody else can enter.
func margin(term time.Duration) time.Duration {
	return term/50 + min(term/10, 50*time.Millisecond)
}

// validFor is how long a grant counts, from when it was asked for.
func (c *claim) validFor() time.Duration { return c.term - margin(c.term) }

// order returns what the claim has to say to a node, if anything.
func (c *claim) order(s *seat, reachable bool) (verb store.Verb, mode store.Mode) {
	switch {
	case c.phase == holding && (c.upgrading || c.upgraded):
		return store.Upgrade, store.Write
	case c.phase == holding:
		return store.Hold, c.mode
	case c.phase == waiting && (reachable || c.try):
		return store.Wait, c.mode
	case c.phase == waiting && s.landed:
		return store.Drop, c.mode // or it would block those who do reach a majority
	case c.phase == waiting && s.stamp == 0:
		return store.Drop, c.mode // only to learn whether the node's trouble is for good
	case c.phase == leaving && (s.landed || c.awaited && s.acked != c.version):
		return store.Drop, c.mode
	}
	return 0, 0
}

// sent notes that an order is on its way. What the order may take away is
// forgotten now, since there is no telling when it runs.
func (s *seat) sent(verb store.Verb, mode store.Mode, stamp clock.Time) {
	s.verb, s.stamp, s.askAt = verb, stamp, clock.Never
	if verb == store.Wait || verb == store.Drop {
		s.until, s.writeUntil = 0, 0
	}
	if mode == store.Read {
		s.writeUntil = 0
	}
	s.landed = s.landed || verb != store.Drop
}

// take notes a trusted node's status for the order of the seat's stamp.
func (c *claim) take(s *seat, status store.Status, now clock.Time) {
	if status.Granted != 0 {
		s.until, s.blocker = s.stamp.Add(c.validFor()), ""
		if status.Granted == store.Write {
			s.writeUntil = s.until
		}
	}
	if status.Contested || status.Revoked {
		s.askAt = now // a waiter yields, a holder says that it holds
	}
}

// nextAsk returns when to ask a node again that has just replied with status.
func (c *claim) nextAsk(s *seat, status store.Status, now clock.Time) clock.Time {
	// Renewals fall on a grid, so that those of many leases share a batch.
	at := s.stamp.Add(c.term / 3)
	at -= at % clock.Time(c.term/32)
	switch {
	case s.verb == store.Drop:
		return now // nothing follows, unless the claim has rejoined meanwhile
	case s.until > s.stamp && c.phase == waiting:
		return max(at, now.Add(c.term/6)) // asking gives the grant up, so let the other nodes answer first
	case s.until > s.stamp:
		return at
	case c.phase == holding && s.verb == store.Wait:
		return now.Add(collectAfter)
	case c.try && c.phase == waiting:
		if c.retries == nil {
			c.retries = link.NewBackOff(time.Millisecond, 100*time.Millisecond)
		}
		return now.Add(c.retries.NextBackOff())
	case status.Expiry > 0:
		at = min(at, now.Add(status.Expiry+time.Millisecond)) // an expiry pushes nothing
	}
	return min(at, now.Add(max(time.Second, now.Sub(c.began)))) // in case a push is lost
}

// granted returns until when a majority has granted the claim in mode.
func (c *claim) granted(mode store.Mode) clock.Time {
	ends := make([]clock.Time, 0, 7)
	for i := range c.seats {
		if mode == store.Write {
			ends = append(ends, c.seats[i].writeUntil)
		} else {
			ends = append(ends, c.seats[i].until)
		}
	}
	return quorum.Reached(ends)
}

// worthEntering reports whether a majority's grants in mode leave time to renew them.
func (c *claim) worthEntering(mode store.Mode, now clock.Time) bool {
	return c.granted(mode).Sub(now) > c.term/3
}

// blocked reports whether a majority names one and the same entry ahead. Different
// ones prove nothing: slow nodes still show entries that have left, and
// simultaneous tries would all fail.
func (c *claim) blocked() bool {
	for i := range c.seats {
		blocker := c.seats[i].blocker
		if blocker != "" && quorum.Count(c.seats, func(s *seat) bool { return s.blocker == blocker }) >= quorum.Majority(len(c.seats)) {
			return true
		}
	}
	return false
}

// acknowledged returns how many nodes have answered an order of this version.
func (c *claim) acknowledged() int {
	return quorum.Count(c.seats, func(s *seat) bool { return s.acked == c.version })
}

// announce starts a new version, of which all nodes are to hear at once.
func (c *claim) announce(now clock.Time) {
	c.version++
	for i := range c.seats {
		c.seats[i].askAt = now
	}
}
