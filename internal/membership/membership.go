package membership

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/internal/membership/planner"
	"github.com/quorate/quorate/internal/quorum"
)

type (
	// An Observation is what one batch with a node has shown.
	Observation = planner.Observation
	// A Quarantine is why a node does not count, until a known time.
	Quarantine = planner.Quarantine
)

// A Membership is one group's knowledge of its nodes, and its part in their maintenance.
type Membership struct {
	group  *quorum.Group
	isInit bool
	actor  *actor.Actor[message]

	states           atomic.Pointer[[]quorum.NodeState] // the actor writes it, and anybody reads it
	longestRoundTrip atomic.Int64                       // in the last probe; only the probing goroutine writes it
	probeWanted      chan struct{}                      // has one slot

	joinProbe   probeResult // the last of Join, from which the maintenance starts
	maintenance *maintenance
}

// Start returns the membership of g, which must be closed. It proposes lease as the
// namespace's at a first start. If isInit is set, Join does the work of Init.
func Start(g *quorum.Group, lease time.Duration, isInit bool) *Membership {
	names := make([]string, len(g.Nodes))
	for i, n := range g.Nodes {
		names[i] = n.String()
	}
	view := planner.NewView(planner.Config{Names: names, Lease: lease, IsInit: isInit, Sharded: g.Sharded})
	states := view.States(g.Clock.Now(), time.Now())

	m := &Membership{group: g, isInit: isInit, probeWanted: make(chan struct{}, 1)}
	m.states.Store(&states)
	senders := len(g.Nodes) + 1 // each node's actor, and the probing goroutine, waits for its one message
	m.actor = actor.Start(&viewOwner{membership: m, view: view, logged: make([]logEntry, len(names))}, senders)
	return m
}

// Close joins the actor. The maintenance must have been stopped.
func (m *Membership) Close() { <-m.actor.Stop() }

// State returns what a node may be counted for.
func (m *Membership) State(node int) *quorum.NodeState { return &(*m.states.Load())[node] }

// Observe takes in a batch with a node, and returns that node's state. By
// then the coordinators have been told of all that follows from it.
func (m *Membership) Observe(o Observation) *quorum.NodeState {
	done := make(chan struct{}, 1)
	// It fails only after Close, and then the last state stays.
	_, _ = actor.Ask[message](context.Background(), m.actor, batchEnded{observation: o, done: done}, done)
	return m.State(o.Node)
}

// ProbeSoon ends the pause before the next probe of the nodes.
func (m *Membership) ProbeSoon() {
	select {
	case m.probeWanted <- struct{}{}:
	default:
	}
}
