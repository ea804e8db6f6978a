package rwlock

import (
	"fmt"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

var (
	errNotRenewed  = fmt.Errorf("%w: a majority did not renew it in time", ErrLost)
	errHeldTooLong = fmt.Errorf("%w: it was held for as long as WithMaxHold allows", ErrLost)
	errRevoked     = fmt.Errorf("%w: it was revoked", ErrLost)
)

// review draws the conclusions from what a claim knows at now. It follows every
// event that touches the claim.
func (t *table) review(c *claim, now clock.Time) {
	if c.phase == waiting {
		t.reviewWaiter(c, now)
	}
	if c.phase == holding {
		t.reviewHolder(c, now)
	}
	if c.phase == revoked && now >= c.end {
		t.leave(c, false, nil, now)
	}
	if c.phase == leaving {
		t.reviewLeaver(c, now)
	}
	if c.phase != gone {
		t.schedule(c, now)
	}
}

func (t *table) reviewWaiter(c *claim, now clock.Time) {
	if c.worthEntering(c.mode, now) {
		t.enter(c, now)
		return
	}
	if err := t.hopeless(c, c.try, now); err != nil {
		t.leave(c, false, nil, now)
		t.tell(c, refused, err)
	} else if c.try && (c.blocked() || now >= c.patience) {
		t.leave(c, true, ErrBusy, now) // its entry must not make the next try fail
		c.patience = now.Add(link.Patience / 3)
	}
}

func (t *table) enter(c *claim, now clock.Time) {
	t.setPhase(c, holding, now)
	c.limit, c.patience = clock.Never, clock.Never
	if c.maxHold > 0 && c.maxHold < clock.Never.Sub(now)/2 {
		c.limit = now.Add(c.maxHold)
	}
	c.end = min(c.granted(c.mode), c.limit)
	for i := range c.seats {
		switch s := &c.seats[i]; {
		case s.askAt == clock.Never: // its reply is still to come
		case s.until == 0:
			s.askAt = min(s.askAt, now.Add(collectAfter))
		default:
			s.askAt = min(s.askAt, s.stamp.Add(c.term/3))
		}
	}
	t.tell(c, entered, nil)
}

func (t *table) reviewHolder(c *claim, now clock.Time) {
	if c.upgrading && now < c.end {
		t.reviewUpgrade(c, now)
	}
	// A lease that has run out stays ended, whatever a late reply says.
	if end := min(c.granted(c.mode), c.limit); now < c.end && end != c.end {
		c.end = end
		t.tell(c, extended, nil)
	}
	switch {
	case now >= c.end:
		t.tell(c, lost, lapse(c.end, c.limit))
		t.leave(c, false, nil, now)
	case c.awaited && c.acknowledged() >= quorum.Majority(len(c.seats)):
		c.awaited = false
		t.tell(c, changed, nil)
	}
}

// lapse says why a lease with the given limit has run out at end.
func lapse(end, limit clock.Time) error {
	if end == limit {
		return errHeldTooLong
	}
	return errNotRenewed
}

func (t *table) reviewUpgrade(c *claim, now clock.Time) {
	if c.worthEntering(store.Write, now) {
		c.mode, c.upgrading, c.upgraded, c.patience = store.Write, false, true, clock.Never
		t.tell(c, changed, nil)
		return
	}
	failed := 0
	for i := range c.seats {
		if s := &c.seats[i]; s.acked == c.version && s.writeUntil == 0 || t.fault(c, i) != nil {
			failed++
		}
	}
	err := t.hopeless(c, true, now)
	if err == nil && (quorum.Lost(len(c.seats), failed) || now >= c.patience) {
		err = ErrBusy
	}
	if err != nil {
		c.upgrading, c.patience = false, clock.Never
		c.announce(now)
		t.tell(c, changed, err)
	}
}

func (t *table) reviewLeaver(c *claim, now clock.Time) {
	if c.awaited {
		done := c.acknowledged() >= quorum.Majority(len(c.seats)) || now >= c.patience
		if !done && c.verdict == nil {
			c.verdict = t.hopeless(c, false, now)
			done = c.verdict != nil
		}
		if !done && now >= c.end && c.verdict == nil {
			c.verdict = t.failure(t.causes(c, true, now))
		}
		if done || now >= c.end {
			c.awaited, c.patience = false, clock.Never
			t.tell(c, released, c.verdict)
		}
	}
	if now >= c.end || !c.awaited && quorum.Count(c.seats, func(s *seat) bool { return s.landed }) == 0 {
		t.setPhase(c, gone, now)
	}
}

// hopeless returns the error for a claim that cannot have a majority: for good,
// or, if it is impatient, for now.
func (t *table) hopeless(c *claim, impatient bool, now clock.Time) error {
	late := now >= c.patience
	if t.reachable && !late && quorum.Count(c.seats, func(s *seat) bool { return s.damaged }) == 0 {
		return nil
	}
	causes := t.causes(c, late, now)
	failed := quorum.Count(causes, func(cause *error) bool { return impatient && *cause != nil || quorum.Permanent(*cause) })
	if quorum.Lost(len(causes), failed) {
		return t.failure(causes)
	}
	return nil
}

// causes returns each node's fault. If late, not having answered is one.
func (t *table) causes(c *claim, late bool, now clock.Time) []error {
	causes := make([]error, len(c.seats))
	for i := range causes {
		if causes[i] = t.fault(c, i); causes[i] == nil && late && c.seats[i].acked != c.version {
			causes[i] = link.Silent(now.Sub(max(c.began, t.peers[i].stamp)))
		}
	}
	return causes
}

// fault returns why a node is of no use to c. Trouble from before the call does
// not count until it has been confirmed: the node may be back.
func (t *table) fault(c *claim, node int) error {
	if c.seats[node].damaged {
		return store.ErrDamagedQueue
	}
	p := &t.peers[node]
	tried := c.seats[node].stamp != 0 || p.stamp >= c.began // since the call began
	if tried && p.confirmed >= c.began {
		return p.trouble
	}
	return nil
}

// schedule lists the claim with the nodes that are to be asked now, and sets its timer.
func (t *table) schedule(c *claim, now clock.Time) {
	due := c.patience
	if c.phase != waiting {
		due = min(due, c.end)
	}
	for i := range c.seats {
		s := &c.seats[i]
		if verb, _ := c.order(s, t.reachable); verb == 0 || s.listed {
			continue
		}
		if s.askAt <= now {
			s.listed = true
			t.enlist(i, c)
		} else {
			due = min(due, s.askAt)
		}
	}
	if due < c.Due() { // a review that comes early is cheaper than a move in the heap for every event
		t.timers.Set(c, due)
	}
}

// reviewAll reviews every posted claim, after prepare has seen it.
func (t *table) reviewAll(now clock.Time, prepare func(*claim)) {
	for _, c := range t.timers.Items() {
		if c.phase != gone {
			prepare(c)
			t.review(c, now)
		}
	}
}
