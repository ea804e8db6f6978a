package latch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/actor"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/mailbox"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

const (
	// mailboxSize bounds the coordinator's mailbox. Senders wait for room, which
	// is soon made, as the coordinator itself never waits for anybody.
	mailboxSize = 8192
	// maxErrands bounds the requests under way, well below what a node queues.
	maxErrands = 1024
)

// A message is something for the coordinator to do.
type message interface {
	handle(c *coordinator, now clock.Time)
}

// A coordinator is the actor that runs all of a group's latches. It combines the
// calls on each name, sends errands to run the register protocol for them, and
// tells the handles what comes back.
type coordinator struct {
	group    *link.Group
	register *register.Client
	actor    *actor.Actor[message]

	life    context.Context //nolint:containedctx // ends in Close
	end     context.CancelFunc
	errands sync.WaitGroup

	// Only the actor touches these.
	watches map[string]*watch
	timers  clock.Timers[*watch]
	ready   []*watch // those that may have an errand to send, in turn
	running int      // errands
	bundles uint64   // made so far
	poll    poll
	crowd   link.Crowd
}

func startCoordinator(g *link.Group) *coordinator {
	c := &coordinator{group: g, register: register.NewClient(g), watches: map[string]*watch{}}
	c.poll = poll{due: clock.Never, cursors: make([]clock.NodeTime, len(g.Nodes))}
	c.life, c.end = context.WithCancel(context.Background())
	c.actor = actor.Start(c, mailboxSize)
	return c
}

// send delivers a message that must not be lost, unless the coordinator has ended.
func (c *coordinator) send(m message) { _ = c.actor.Tell(context.Background(), m) }

// Pushed, Changed and Close make the coordinator a link.Coordinator.
func (c *coordinator) Pushed(node int, text string) {
	c.send(&push{node, store.ParseAnnouncements(text)})
}

func (c *coordinator) Changed(int) { c.send(nodeChange{}) }

func (c *coordinator) Close() {
	<-c.actor.Stop()
	c.end()
	c.errands.Wait()
}

// A call is what a caller wants done: an arrival, or else an edit.
type call struct {
	name    string
	from    *Latch // or nil
	arrival *arrival
	edit    register.Edit
	spec    *store.Header                        // what the edit may create,
	roster  []store.Member                       // and its roster
	join    func(*register.View) (*Latch, error) // makes the handle that the caller gets
	sample  bool                                 // it also wants a few of the missing ids
	patient bool                                 // it rides out a lost quorum

	ctx   context.Context //nolint:containedctx // travels with the message
	began clock.Time
	reply chan result

	// Only the coordinator touches these.
	errand  *errand
	checked bool // a read since it was made has shown its round running
	joined  *Latch
}

type result struct {
	view    *register.View // shared by the calls of one errand, and nil after an error
	handle  *Latch
	missing []string
	err     error
}

// ask runs a call and waits for its result.
func (c *coordinator) ask(ctx context.Context, m *call) (result, error) {
	if err := ctx.Err(); err != nil {
		return result{}, err
	}
	m.ctx, m.began, m.reply = ctx, c.group.Clock.Now(), make(chan result, 1)
	r, err := actor.Ask(ctx, c.actor, message(m), m.reply)
	switch {
	case errors.Is(err, mailbox.ErrClosed):
		return r, node.ErrClosed
	case err != nil:
		c.send((*withdrawal)(m))
		return r, c.group.Blame(ctx, link.Latches, m.began)
	}
	return r, r.err
}

// Receive handles messages and timers, and then sends the errands that are due.
func (c *coordinator) Receive(batch []message) time.Duration {
	now := c.group.Clock.Now()
	for _, m := range batch {
		m.handle(c, now)
	}
	for w := range c.timers.Ring(now) {
		c.wake(w)
	}
	if c.crowd.Yield(now) {
		return 0
	}
	taken := 0
	for ; taken < len(c.ready) && c.running < maxErrands; taken++ {
		c.ready[taken].ready = false
		c.serve(c.ready[taken], now)
	}
	clear(c.ready[:taken])
	c.ready = c.ready[taken:]
	if len(c.ready) > 0 && c.running < maxErrands {
		return 0
	}
	return min(c.pollIfDue(now), c.timers.Next()).Sub(now)
}

// Finish fails every call and handle.
func (c *coordinator) Finish(unread []message) {
	now := c.group.Clock.Now()
	for _, m := range unread {
		m.handle(c, now)
	}
	for _, w := range c.watches {
		for l := range w.handles {
			l.finish(l.wrap(fmt.Errorf("its group was %w", node.ErrClosed)))
		}
		for _, calls := range [][]*call{w.arrivals, w.doubtful, w.edits, w.arriving.carried(), w.editing.carried()} {
			answerAll(calls, result{err: node.ErrClosed})
		}
	}
}

func answerAll(calls []*call, r result) {
	for _, m := range calls {
		m.reply <- r
	}
}

// away returns an error if a majority is down, or has long been silent.
func (c *coordinator) away() error {
	return c.group.Away(link.Latches, c.group.Clock.Now().Add(-link.Patience))
}

// wake has w served in its turn.
func (c *coordinator) wake(w *watch) {
	if !w.ready {
		w.ready, c.ready = true, append(c.ready, w)
	}
}

func (m *call) handle(c *coordinator, _ clock.Time) {
	c.crowd.Returned()
	if !m.patient && c.running >= maxErrands { // its turn would come only after many timeouts
		if away := c.away(); away != nil {
			m.reply <- result{err: away}
			return
		}
	}
	w := c.watches[m.name]
	if w == nil {
		w = newWatch(m.name)
		c.watches[m.name] = w
		c.timers.Add(w)
	}
	if m.arrival != nil {
		w.arrivals = append(w.arrivals, m)
	} else {
		w.edits = append(w.edits, m)
	}
	c.wake(w)
}

// A withdrawal is the end of a call's context.
type withdrawal call

func (m *withdrawal) handle(c *coordinator, now clock.Time) {
	if m.joined != nil { // the handle came too late for its caller
		(*departure)(m.joined).handle(c, now)
	}
	if e := m.errand; e != nil {
		e.wanted--
		// In an outage the errand waits unsent, and must start over without this arrival.
		if e.wanted == 0 || e == e.watch.arriving && c.away() != nil {
			e.cancel()
		}
	}
}

// A departure is the Close of a handle, and an interest the start of a Wait.
type (
	departure Latch
	interest  Latch
)

func (m *departure) handle(c *coordinator, _ clock.Time) {
	if w := c.watches[m.name]; w != nil {
		delete(w.handles, (*Latch)(m))
		c.wake(w)
	}
}

func (m *interest) handle(c *coordinator, now clock.Time) {
	if w := c.watches[m.name]; w != nil {
		c.readBy(w, now.Add(interestDelay))
	}
}
