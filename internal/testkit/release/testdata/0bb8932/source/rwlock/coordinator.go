package rwlock

import (
	"context"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/actor"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

const (
	// mailboxSize bounds the coordinator's mailbox. Senders wait for room, which
	// is soon made, as the coordinator itself never waits for anybody.
	mailboxSize = 8192
	// closeWait is how long Close waits for a majority to take the releases, and
	// closeGrace how much longer for the other nodes.
	closeWait, closeGrace = 900 * time.Millisecond, 100 * time.Millisecond
)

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
