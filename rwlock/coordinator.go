package rwlock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/link"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/store"
)

const (
	// mailboxSize bounds the coordinator's mailbox. Senders wait for room, which
	// is soon made, as the coordinator itself never waits for anybody.
	mailboxSize = 8192
	// closeWait is how long Close waits for a majority to take the releases, and
	// closeGrace how much longer for the other nodes.
	closeWait, closeGrace = 900 * time.Millisecond, 100 * time.Millisecond
)

var errGroupClosed = fmt.Errorf("%w: its group was %w", ErrLost, quorum.ErrClosed)

// A message is something for the coordinator to do.
type message interface {
	handle(c *coordinator, now clock.Time)
}

// A coordinator is the actor that runs all of a group's locks. It moves messages
// and keeps time; the table decides.
type coordinator struct {
	group *link.Group
	actor *actor.Actor[message]

	// Only the actor touches these.
	table   *table
	lanes   []lane
	wave    uint64
	crowd   link.Crowd
	closeBy clock.Time    // zero until Close
	drained chan struct{} // closed once Close need wait no longer
}

func startCoordinator(g *link.Group) *coordinator {
	c := &coordinator{
		group: g, table: newTable(g.ID, len(g.Nodes), g.Lease, g.Failure),
		lanes: make([]lane, len(g.Nodes)), drained: make(chan struct{}),
	}
	c.actor = actor.Start(c, mailboxSize)
	for i := range c.lanes {
		l := &c.lanes[i]
		l.pauses = link.NewBackOff(time.Millisecond, 20*time.Millisecond)
		l.request.Deliver = func(answer link.Answer) {
			l.answer = answer
			c.send(l)
		}
		c.Changed(i)
	}
	return c
}

// send delivers a message that must not be lost, unless the coordinator has ended.
func (c *coordinator) send(m message) bool { return c.actor.Tell(context.Background(), m) == nil }

// Pushed, Changed and Close make the coordinator a link.Coordinator.
func (c *coordinator) Pushed(node int, text string) { c.send(&push{node, store.ParseNotices(text)}) }
func (c *coordinator) Changed(node int)             { c.send(nodeChange(node)) }

func (c *coordinator) Close() {
	c.send(closing{})
	<-c.drained
	<-c.actor.Stop()
}

// Receive handles messages, tells the callers, and only then the nodes: a holder
// hears of its loss before its entry is dropped.
func (c *coordinator) Receive(batch []message) time.Duration {
	now := c.group.Clock.Now()
	for _, m := range batch {
		m.handle(c, now)
		c.spreadNews(now)
	}
	c.table.tick(now)
	c.spreadNews(now)
	if c.nextDeparture() <= now {
		if c.crowd.Yield(now) {
			return 0
		}
		c.dispatch(now)
		c.spreadNews(now)
	}
	return min(c.nextDeparture(), c.table.due(), c.checkDrained(now)).Sub(now)
}

// Finish answers the callers who came too late.
func (c *coordinator) Finish(unread []message) {
	now := c.group.Clock.Now()
	for _, m := range unread {
		m.handle(c, now)
		c.spreadNews(now)
	}
	for _, claim := range c.table.claims {
		if claim.awaited {
			claim.owner.answer(quorum.ErrClosed)
		}
	}
}

func (c *coordinator) spreadNews(now clock.Time) {
	for i := 0; i < len(c.table.news); i++ { // it may grow meanwhile
		n := c.table.news[i]
		h := n.claim.owner
		switch n.kind {
		case entered:
			c.crowd.Answered(1)
			h.enter(n.end, n.claim.limit)
		case extended:
			if !h.extend(n.end) && n.claim.phase == holding {
				c.table.release(n.claim, false, now)
			}
		case lost:
			h.lose(c.explain(n.err, now))
			h.finishChange(n.err)
		case changed:
			h.finishChange(n.err)
			c.relax(h, now)
		case refused, released:
			c.crowd.Answered(1)
			h.answer(n.err)
		}
	}
	clear(c.table.news)
	c.table.news = c.table.news[:0]
}

// explain adds the nodes' troubles to the loss of a lease that was not renewed.
func (c *coordinator) explain(loss error, now clock.Time) error {
	if loss == errNotRenewed { //nolint:errorlint // the very value
		if away := c.group.Away(link.Locks, now); away != nil {
			return fmt.Errorf("%w: %w", loss, away)
		}
	}
	return loss
}

// relax makes a claim a reader once none of its leases writes or wants to.
func (c *coordinator) relax(h *hold, now clock.Time) {
	if claim := &h.claim; claim.phase == holding && (claim.mode == store.Write || claim.upgrading) && h.stopWriting() {
		c.table.downgrade(claim, now)
	}
}

func (c *coordinator) checkDrained(now clock.Time) (next clock.Time) {
	if c.closeBy == 0 || c.closeBy == clock.Never {
		return clock.Never
	}
	majority, all := c.table.drained()
	if majority {
		c.closeBy = min(c.closeBy, now.Add(closeGrace))
	}
	if all || now >= c.closeBy {
		c.closeBy = clock.Never
		close(c.drained)
	}
	return c.closeBy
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
