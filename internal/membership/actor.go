package membership

import (
	"time"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/internal/membership/planner"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// A message is one of the two types below. Its sender waits for the answer.
type message interface{ isMessage() }

// batchEnded comes from a node's actor.
type batchEnded struct {
	observation Observation
	done        chan<- struct{}
}

// probeEnded asks what to do after a probe of the nodes.
type probeEnded struct {
	answered    []int
	withLatches []int                     // those that have said that they store some
	oldClients  map[int]*script.OldClient // by node
	reply       chan<- nextSteps
}

func (batchEnded) isMessage() {}
func (probeEnded) isMessage() {}

// nextSteps answers probeEnded.
type nextSteps struct {
	planner.Plan
	lease            time.Duration // the namespace's, or zero
	longestRoundTrip time.Duration
}

// A viewOwner is the actor's state. It sets no timer, as the probing goroutine keeps the time.
type viewOwner struct {
	membership *Membership
	view       *planner.View
	logged     []logEntry // the last of each node
}

func (o *viewOwner) Receive(messages []message) time.Duration {
	for _, received := range messages {
		switch received := received.(type) {
		case batchEnded:
			o.observe(received.observation)
			received.done <- struct{}{}
		case probeEnded:
			received.reply <- o.plan(received)
		}
	}
	return actor.Idle
}

func (o *viewOwner) Finish(messages []message) { o.Receive(messages) }

func (o *viewOwner) observe(observation Observation) {
	needsProbe := o.view.Observe(observation)
	o.publish()
	if needsProbe {
		o.membership.ProbeSoon()
	}
}

func (o *viewOwner) plan(probe probeEnded) nextSteps {
	for _, node := range probe.withLatches {
		o.view.ObserveLatches(node)
	}
	for node, found := range probe.oldClients {
		o.view.ObserveOldClient(node, found)
	}
	plan := o.view.Plan(probe.answered, o.membership.group.Clock.Now())
	o.publish()
	return nextSteps{Plan: plan, lease: o.view.Lease(), longestRoundTrip: o.view.LongestRoundTrip()}
}

// publish works out the states of all nodes anew, since what one shows can exclude another.
func (o *viewOwner) publish() {
	m := o.membership
	before := *m.states.Load()
	states := o.view.States(m.group.Clock.Now(), time.Now())
	for i := range states {
		if states[i].Excluded != nil { // an exclusion that goes on keeps its start
			states[i].ExcludedAt = min(states[i].ExcludedAt, before[i].ExcludedAt)
		}
	}
	m.states.Store(&states)

	for i := range states {
		if concernsCoordinators(&before[i], &states[i]) {
			m.group.NodeChanged(i)
		}
		o.logChange(i, &states[i])
		o.logSharedPrimary(i, &before[i], &states[i])
	}
}

func concernsCoordinators(before, after *quorum.NodeState) bool {
	return !before.Marker.Same(&after.Marker) || flagsOf(before) != flagsOf(after)
}

// A stateFlags is a node's state without the causes, whose texts may change at any time.
type stateFlags struct {
	down            bool
	full            bool
	excluded        bool
	lockQuarantine  bool
	latchQuarantine bool
}

func flagsOf(s *quorum.NodeState) stateFlags {
	return stateFlags{
		down:            s.Down != nil,
		full:            s.Full,
		excluded:        s.Excluded != nil,
		lockQuarantine:  s.Quarantine[quorum.Locks] != nil,
		latchQuarantine: s.Quarantine[quorum.Latches] != nil,
	}
}
