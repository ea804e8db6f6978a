package latch

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/coordinator"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/node"
)

// A driver runs all of a group's latches on a loop. It gives the scheduler its events,
// and carries out the output. It leaves the timing of all work to the scheduler.
type driver struct {
	group    *quorum.Group
	register *register.Client
	loop     *coordinator.Loop[message]

	// Only the loop touches these.
	core       *scheduler.Scheduler
	requests   map[*scheduler.Call]*request // that wait for an answer
	latches    map[*scheduler.Handle]*Latch // that wait for an outcome
	cancels    map[*scheduler.Operation]context.CancelFunc
	nodeStates []*quorum.NodeState // a buffer for the conditions
}

// A message is a *request, or one of the following.
type message interface{ isMessage() }

type (
	withdrawal   struct{ request *request }
	handleClosed struct{ latch *Latch }
	waitStarted  struct{ latch *Latch }

	arriveCompleted struct {
		operation *scheduler.Arrive
		result    register.Arrivals
		err       error
	}
	changeCompleted struct {
		operation *scheduler.Change
		result    scheduler.Result
	}
	pollCompleted struct {
		replies []quorum.Reply[record.Changed]
	}
)

func (*request) isMessage()        {}
func (withdrawal) isMessage()      {}
func (handleClosed) isMessage()    {}
func (waitStarted) isMessage()     {}
func (arriveCompleted) isMessage() {}
func (changeCompleted) isMessage() {}
func (pollCompleted) isMessage()   {}

// driverOf returns the group's driver, which it starts if need be.
func driverOf(g *quorum.Group) (*driver, error) {
	type running struct { // the loop makes it a quorum.Coordinator
		*coordinator.Loop[message]
		driver *driver
	}
	r, err := quorum.EnsureCoordinator(g, quorum.Latches, func(g *quorum.Group) running {
		d := &driver{
			group:      g,
			register:   register.NewWatchingClient(g),
			core:       scheduler.New(g.ID, len(g.Nodes)),
			requests:   map[*scheduler.Call]*request{},
			latches:    map[*scheduler.Handle]*Latch{},
			cancels:    map[*scheduler.Operation]context.CancelFunc{},
			nodeStates: make([]*quorum.NodeState, len(g.Nodes)),
		}
		d.loop = coordinator.Start(g.Clock, d)
		return running{Loop: d.loop, driver: d}
	})
	return r.driver, err
}

// send sends a message that needs no answer. If the loop has stopped, so have all handles and calls.
func (d *driver) send(m message) { _ = d.loop.Send(m) }

func (d *driver) HandleMessage(m message, now clock.Time) {
	switch m := m.(type) {
	case *request:
		d.submit(m, now)
	case withdrawal:
		d.withdraw(m.request, now)
	case handleClosed:
		d.leave(m.latch)
	case waitStarted:
		d.core.Waiting(&m.latch.handle, now)
	case arriveCompleted:
		delete(d.cancels, &m.operation.Operation)
		d.core.Arrived(m.operation, m.result, m.err, d.conditions(now))
	case changeCompleted:
		delete(d.cancels, &m.operation.Operation)
		d.core.Changed(m.operation, m.result, d.conditions(now))
	case pollCompleted:
		d.core.Polled(m.replies, now)
	}
	d.applyOutput()
}

func (d *driver) submit(r *request, now clock.Time) {
	d.loop.Callers.Returned()
	d.requests[&r.call] = r
	var noQuorum error
	if r.call.FailFast {
		noQuorum = d.noQuorum(now)
	}
	d.core.Submit(&r.call, now, noQuorum)
}

func (d *driver) withdraw(r *request, now clock.Time) {
	delete(d.requests, &r.call)
	d.core.Withdraw(&r.call, d.noQuorum(now))
	if r.joined != nil { // it came too late for its caller
		d.leave(r.joined)
	}
}

func (d *driver) leave(l *Latch) {
	delete(d.latches, &l.handle)
	d.core.RemoveHandle(&l.handle)
}

func (d *driver) Pushed(node int, vote quorum.Vote, text string, now clock.Time) {
	push := record.ParsePush(text)
	for _, request := range push.RelayRequests {
		d.tell(node, record.Relay(request).Call)
	}
	conditions := d.conditions(now)
	for _, notification := range push.Notifications {
		d.core.Notified(node, vote, notification, conditions)
	}
	d.applyOutput()
}

func (d *driver) NodeChanged(_ int, now clock.Time) { d.core.NodeChanged(now) }

func (d *driver) Tick(now clock.Time) {
	d.core.Tick(now)
	d.applyOutput()
}

func (d *driver) NextTick(clock.Time) clock.Time { return d.core.NextTick() }

func (d *driver) Dispatch(now clock.Time) {
	var noQuorum error
	if len(d.requests) > 1 { // it only keeps count-downs from sharing a bundle
		noQuorum = d.noQuorum(now)
	}
	d.core.Dispatch(d.conditions(now), noQuorum)
	d.applyOutput()
}

func (d *driver) NextDispatch() clock.Time {
	if d.core.CanDispatch() {
		return 0
	}
	return clock.Never
}

// BeginClose has nothing to undo on the nodes, so Finish follows at once.
func (d *driver) BeginClose(clock.Time)   {}
func (d *driver) Drained(clock.Time) bool { return true }

func (d *driver) Finish() {
	for _, l := range d.latches {
		l.finish(fmt.Errorf("its group was %w", node.ErrClosed))
	}
	for _, r := range d.requests {
		r.answer(scheduler.Result{Err: node.ErrClosed})
	}
}

// applyOutput does what the last event has led to.
func (d *driver) applyOutput() {
	out := &d.core.Output
	for i := range out.Answers {
		d.join(&out.Answers[i])
	}
	for _, update := range out.Updates {
		d.latches[update.Handle].update(update)
		if update.Final() {
			delete(d.latches, update.Handle)
		}
	}
	for _, answer := range out.Answers {
		d.requests[answer.Call].answer(answer.Result)
		delete(d.requests, answer.Call)
	}
	d.loop.Callers.Answered(len(out.Answers))

	for _, op := range out.Cancels {
		d.cancels[op]()
	}
	for _, op := range out.Arrives {
		d.cancels[&op.Operation] = d.startArrive(op)
	}
	for _, op := range out.Changes {
		d.cancels[&op.Operation] = d.startChange(op)
	}
	for _, op := range out.Polls {
		d.startPoll(op)
	}
	d.unwatch(out.Unwatches)
	out.Reset()
}

// join makes the handle that a request is for, if any, before any other event can come.
func (d *driver) join(answer *scheduler.Answer) {
	if answer.View == nil {
		return
	}
	r := d.requests[answer.Call]
	if r.join == nil {
		return
	}
	r.joined, answer.Err = r.join(answer.View)
	if answer.Err == nil {
		d.latches[&r.joined.handle] = r.joined
		d.core.AddHandle(&r.joined.handle, answer.View)
	}
}

func (d *driver) conditions(now clock.Time) scheduler.Conditions {
	for i, n := range d.group.Nodes {
		d.nodeStates[i] = n.State()
	}
	return scheduler.Conditions{
		Now:         now,
		NodeTime:    d.group.NodeTime(now),
		ClockSynced: d.group.Clock.Synced(),
		Nodes:       d.nodeStates,
		Jitter:      rand.Float64(),
	}
}

// noQuorum returns an error if a majority is down, or has long been silent.
func (d *driver) noQuorum(now clock.Time) error {
	return d.group.NoQuorum(quorum.Latches, now.Add(-quorum.Timeout))
}
