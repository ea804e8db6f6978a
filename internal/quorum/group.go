package quorum

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/callback"
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// MinLease is the shortest lease that can be kept, given the delays of scheduling.
const MinLease = 100 * time.Millisecond

// A Group is the inside of a node.Group: a list of nodes, and the coordinators that
// work over them. Its exported fields do not change once Connect has returned.
type Group struct {
	ID    script.GroupID
	Nodes []Node
	Clock *clock.Clock
	Lease time.Duration // the group's own, at most the namespace's
	Hooks *callback.Hooks
	// Serving ends when a Shutdown has begun, or the group is closed.
	Serving context.Context //nolint:containedctx // the group's own

	Sharded bool // the nodes are slots of one Cluster

	mu           sync.RWMutex
	coordinators [Primitives]Coordinator
	closed       bool
	shuttingDown atomic.Bool // written under mu
}

// A Primitive is the lock or the latch. A node's quarantine ends at a different time for each.
type Primitive int

// The primitives, and how many there are.
const (
	Locks Primitive = iota
	Latches
	Primitives
)

// A Coordinator is the actor that runs one primitive for a group.
type Coordinator interface {
	// Pushed delivers a message from a node's channel for this primitive.
	Pushed(node int, vote Vote, push string)
	// NodeChanged says that a node's state has changed, or that pushes may have been lost.
	NodeChanged(node int)
	// RefuseWaiters fails those who wait, and leaves other work to go on.
	RefuseWaiters()
	// AwaitIdle waits for the end of that work, or for Close. It fails only if ctx ends first.
	AwaitIdle(ctx context.Context) error
	// Close ends everything that is under way, and joins the actor.
	Close()
}

// EnsureCoordinator returns the group's coordinator for p, which it starts if need be.
func EnsureCoordinator[C Coordinator](g *Group, p Primitive, start func(*Group) C) (coordinator C, err error) {
	if running, ok := g.Coordinator(p).(C); ok {
		return running, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return coordinator, errs.ErrClosed
	}
	if g.coordinators[p] == nil {
		g.coordinators[p] = start(g)
		if g.ShuttingDown() {
			g.coordinators[p].RefuseWaiters()
		}
	}
	coordinator, _ = g.coordinators[p].(C)
	return coordinator, nil
}

// Coordinator returns the coordinator for p, or nil if none has started.
func (g *Group) Coordinator(p Primitive) Coordinator {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.coordinators[p]
}

func (g *Group) runningCoordinators() (running []Coordinator) {
	for p := range Primitives {
		coordinator := g.Coordinator(p)
		if coordinator != nil {
			running = append(running, coordinator)
		}
	}
	return running
}

// NodeChanged tells the coordinators.
func (g *Group) NodeChanged(node int) {
	for _, coordinator := range g.runningCoordinators() {
		coordinator.NodeChanged(node)
	}
}

// CloseCoordinators closes those that have started, and lets no other start.
func (g *Group) CloseCoordinators() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	var closing sync.WaitGroup
	for _, coordinator := range g.runningCoordinators() {
		closing.Go(coordinator.Close)
	}
	closing.Wait()
}

// Overlaps reports whether both groups work on one namespace of the same nodes.
func (g *Group) Overlaps(other *Group) bool {
	if g == other {
		return true
	}
	for _, ours := range g.Nodes {
		incarnation := ours.State().Incarnation
		for _, theirs := range other.Nodes {
			if incarnation != "" && incarnation == theirs.State().Incarnation {
				return true
			}
		}
	}
	return false
}
