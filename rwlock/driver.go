package rwlock

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/coordinator"
	"github.com/quorate/quorate/internal/lock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// maxTickInterval bounds the time between two readings of the clock while there are requests.
// Go's timers stop during a suspend, so none rings for what ran out in it.
const maxTickInterval = 500 * time.Millisecond

// A message is something for the driver to do. Each holds one pointer, and so needs no allocation.
type message interface{ isMessage() }

type (
	acquire         struct{ state *leaseState }
	release         struct{ state *leaseState }
	releaseFailFast struct{ state *leaseState }
	abandon         struct{ state *leaseState } // nobody waits for the result
	changeMode      struct{ change *modeChange }
	withdrawChange  struct{ change *modeChange } // its context has ended
	publish         struct{ publisher *publisher }
	nodeResponded   struct{ response *quorum.Response }
)

func (acquire) isMessage()         {}
func (release) isMessage()         {}
func (releaseFailFast) isMessage() {}
func (abandon) isMessage()         {}
func (changeMode) isMessage()      {}
func (withdrawChange) isMessage()  {}
func (publish) isMessage()         {}
func (nodeResponded) isMessage()   {}

// A driver is the coordinator.Driver of a group's locks. It moves messages; the table decides.
type driver struct {
	group *quorum.Group
	loop  *coordinator.Loop[message]

	// Only the loop touches these.
	core  *lock.Table
	slots []nodeSlot // one per node
}

// A nodeSlot carries one batch at a time to a node, and the response back.
type nodeSlot struct {
	batch    *queue.Batch
	request  quorum.Request
	response quorum.Response // written by the node's actor, before it sends nodeResponded
}

// A lockCoordinator is the loop, which the group tells and closes, with its driver.
type lockCoordinator struct {
	*coordinator.Loop[message]
	driver *driver
}

func startCoordinator(g *quorum.Group) lockCoordinator {
	d := &driver{group: g, slots: make([]nodeSlot, len(g.Nodes))}
	d.core = lock.NewTable(lock.Config{
		Group:   g.ID,
		Nodes:   len(g.Nodes),
		Lease:   g.Lease,
		Failure: g.Failure,
		Random:  rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	})
	for node := range d.slots {
		e := &d.slots[node]
		e.request.Priority = true
		e.request.Deliver = func(response quorum.Response) {
			e.response = response
			d.send(nodeResponded{response: &e.response})
		}
		d.NodeChanged(node, 0) // as of long ago, so that no call gives up on a node without asking it
	}
	d.loop = coordinator.Start(g.Clock, d)
	return lockCoordinator{Loop: d.loop, driver: d}
}

// send is for a message that needs no answer. If the loop has stopped, Close has released everything.
func (d *driver) send(m message) { _ = d.loop.Send(m) }

func (d *driver) HandleMessage(m message, now clock.Time) {
	switch m := m.(type) {
	case acquire:
		d.loop.Callers.Returned()
		// By its own clock, a client that is behind would always jump the queue.
		// Rule: lock/tickets-from-node-clocks
		ticket := d.group.NodeTime(now)
		d.core.Acquire(&m.state.request, ticket, now)
	case release:
		d.release(m.state, false, now)
	case releaseFailFast:
		d.release(m.state, true, now)
	case abandon:
		d.core.Abandon(&m.state.request, now)
		m.state.finishChanges(ErrReleased)
	case changeMode:
		d.startChange(m.change, now)
	case withdrawChange:
		d.withdrawChange(m.change, now)
	case publish:
		d.runPublisher(m.publisher, now)
	case nodeResponded:
		d.takeResponse(m.response, now)
	}
	d.core.NotifyCallers(now)
}

func (d *driver) release(s *leaseState, failFast bool, now clock.Time) {
	d.loop.Callers.Returned()
	d.core.Release(&s.request, failFast, now)
	s.finishChanges(ErrReleased)
}

// Notify passes an event of the table on to the leases and their callers. It runs on the loop.
func (s *leaseState) Notify(event lock.Event, now clock.Time) {
	d := s.driver
	switch event.Kind {
	case lock.Acquired:
		s.setValidity(event.Validity)
		s.answer(nil)
	case lock.Refused, lock.Released:
		s.answer(event.Err)
	case lock.Renewed:
		inTime := s.setValidity(event.Validity)
		if !inTime && s.request.Holds() {
			d.core.Abandon(&s.request, now)
			s.finishChanges(ErrLost)
		}
	case lock.Lost:
		s.lose(d.explainLoss(event.Err, now))
		s.finishChanges(event.Err)
	case lock.ModeChanged:
		s.finishChanges(event.Err)
		d.downgradeIfNobodyWrites(s, now)
	}
}

// explainLoss adds the nodes' causes to the loss of a lease that was not renewed.
// It adds only their text: ErrNoQuorum invites a retry, and the work may have run.
func (d *driver) explainLoss(loss error, now clock.Time) error {
	if loss != lock.ErrNotRenewed { //nolint:errorlint // the very value
		return loss
	}
	if err := d.group.NoQuorum(quorum.Locks, now); err != nil {
		return fmt.Errorf("%w: %s", loss, err.Error())
	}
	return loss
}

func (d *driver) Dispatch(now clock.Time) {
	for node, batch := range d.core.Dispatch(now) {
		e := &d.slots[node]
		e.batch = batch
		e.request.Call = batch.Call()
		if err := d.group.Nodes[node].Post(&e.request); err != nil {
			d.core.FailedUnpaced(node, quorum.ErrAgain, true, now)
		}
	}
	d.core.NotifyCallers(now)
}

func (d *driver) NextDispatch() clock.Time { return d.core.NextDispatch() }

func (d *driver) takeResponse(r *quorum.Response, now clock.Time) {
	if r.Err != nil {
		d.core.Failed(r.Node, r.Err, r.NoEffect, now)
		return
	}
	reply, err := d.slots[r.Node].batch.Decode(r.Result)
	if err != nil {
		d.core.FailedUnpaced(r.Node, err, false, now)
		return
	}
	d.core.Replied(r.Node, reply, r.Vote, d.group.Nodes[r.Node].State(), now)
}

func (d *driver) Pushed(node int, vote quorum.Vote, text string, now clock.Time) {
	if push, ok := queue.ParsePush(text); ok {
		d.core.Pushed(node, push, vote, d.group.Nodes[node].State(), now)
		d.core.NotifyCallers(now)
	}
}

func (d *driver) NodeChanged(node int, now clock.Time) {
	n := d.group.Nodes[node]
	d.core.NodeChanged(node, n.State(), n.Subscribed(), now)
	d.core.NotifyCallers(now)
}

func (d *driver) Tick(now clock.Time) {
	d.core.Tick(now)
	d.core.NotifyCallers(now)
}

func (d *driver) NextTick(now clock.Time) clock.Time {
	if d.core.Idle() {
		return d.core.NextTick()
	}
	return min(d.core.NextTick(), now.Add(maxTickInterval))
}

func (d *driver) BeginClose(now clock.Time) {
	d.core.BeginClose(now)
	d.core.NotifyCallers(now)
}

func (d *driver) Drained(now clock.Time) bool { return d.core.Drained(now) }

func (d *driver) Finish() {
	d.core.Finish()
	d.core.NotifyCallers(d.group.Clock.Now())
}
