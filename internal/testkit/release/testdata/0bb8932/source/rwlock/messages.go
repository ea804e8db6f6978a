package rwlock

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

var errGroupClosed = fmt.Errorf("%w: its group was %w", ErrLost, quorum.ErrClosed)

// A message is something for the coordinator to do.
type message interface {
	handle(c *coordinator, now clock.Time)
}

// The messages of the callers.
type (
	acquisition hold
	abandonment hold // nobody waits for the outcome
	unlocking   hold
)

func (m *acquisition) handle(c *coordinator, now clock.Time) {
	if c.closeBy != 0 {
		m.claim.phase = gone
		(*hold)(m).answer(quorum.ErrClosed)
		return
	}
	c.crowd.Returned()
	c.table.ask(&m.claim, c.group.NodeTime(now), now)
}

func (m *abandonment) handle(c *coordinator, now clock.Time) {
	c.table.release(&m.claim, false, now)
	(*hold)(m).finishChange(ErrReleased)
}

func (m *unlocking) handle(c *coordinator, now clock.Time) {
	c.crowd.Returned()
	c.table.release(&m.claim, true, now)
	(*hold)(m).finishChange(ErrReleased)
}

// A modeChange is a call of TryUpgrade or Downgrade.
type modeChange struct {
	lease   *Lease
	upgrade bool
	reply   chan error
}

func (m *modeChange) handle(c *coordinator, now clock.Time) {
	h := m.lease.hold
	claim := &h.claim
	h.changes = append(h.changes, m)
	switch {
	case claim.phase != holding:
		h.finishChange(ErrLost)
	case m.upgrade && claim.mode == store.Write:
		h.finishChange(nil)
	case m.upgrade:
		c.table.upgrade(claim, now)
	default:
		if c.relax(h, now); !claim.awaited { // it reads already, or a nested lease still writes
			h.changes = h.changes[:len(h.changes)-1]
			m.reply <- nil
		}
	}
}

// A withdrawal is the end of the context of a modeChange.
type withdrawal struct {
	*modeChange
	cause error
}

func (m withdrawal) handle(c *coordinator, now clock.Time) {
	h := m.lease.hold
	if i := slices.Index(h.changes, m.modeChange); i >= 0 {
		h.changes = slices.Delete(h.changes, i, i+1)
		m.reply <- m.cause
		c.relax(h, now)
	}
}

// The messages of the nodes and the group.
type (
	nodeChange int
	closing    struct{}
	push       struct {
		node    int
		notices []store.Notice
	}
)

func (m *push) handle(c *coordinator, now clock.Time) {
	for _, notice := range m.notices {
		c.table.pushed(m.node, notice, now)
	}
}

func (m nodeChange) handle(c *coordinator, now clock.Time) {
	n := c.group.Nodes[m]
	c.table.changed(int(m), link.Trouble(n, link.Locks), n.RetiredAt(), now)
}

func (closing) handle(c *coordinator, now clock.Time) {
	c.closeBy = now.Add(closeWait)
	var all []*claim
	for _, l := range c.table.locks {
		for e := l.queue.Front(); e != nil; e = e.Next() {
			queued, _ := e.Value.(*claim)
			all = append(all, queued)
		}
	}
	for _, claim := range append(all, c.table.timers.Items()...) { // the queued first, or they would be posted
		switch claim.phase {
		case revoked, leaving, gone:
		case queued, waiting:
			claim.owner.answer(quorum.ErrClosed)
		case holding:
			claim.owner.lose(errGroupClosed)
			claim.owner.finishChange(errGroupClosed)
		}
		c.table.release(claim, false, now)
	}
}
