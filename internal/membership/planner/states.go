package planner

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/quorum"
)

// States returns each node's state. Wall is the same instant as now, for errors to name.
func (v *View) States(now clock.Time, wall time.Time) []quorum.NodeState {
	b := stateBuilder{comparison: compare(v.nodes, v.lease), view: v, now: now, wall: wall}
	states := make([]quorum.NodeState, len(v.nodes))
	for i := range v.nodes {
		states[i] = b.stateOf(&v.nodes[i])
	}
	return states
}

// A stateBuilder works out the nodes' states at one instant.
type stateBuilder struct {
	*comparison
	view *View
	now  clock.Time
	wall time.Time
}

func (b stateBuilder) stateOf(n *node) quorum.NodeState {
	state := quorum.NodeState{
		Marker:      n.Marker,
		Incarnation: n.incarnation,
		Down:        n.down,
		Full:        n.full,
		Foreign:     slices.Contains(b.foreign, n),
	}
	state.SharedPrimary = b.view.sharedPrimary(n)
	state.Quarantine[quorum.Locks] = b.lockQuarantine(n)
	state.Quarantine[quorum.Latches] = b.latchQuarantine(n, state.Quarantine[quorum.Locks])
	state.ExcludedAt, state.Excluded = b.exclusion(n)
	return state
}

func (b stateBuilder) wallTime(t clock.Time) time.Time { return b.wall.Add(t.Sub(b.now)) }
