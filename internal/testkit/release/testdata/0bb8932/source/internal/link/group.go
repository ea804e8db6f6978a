// Package link is the side of a node.Group that coordinators use: the nodes'
// mailboxes, what each node may be counted for, and fan-out to a quorum.
package link

import (
	"log/slog"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A Group is a list of nodes, and the coordinators that work over them. Its
// exported fields do not change once Connect has returned.
type Group struct {
	ID       store.GroupID
	Nodes    []Node
	Clock    *clock.Clock
	Lease    time.Duration // the group's own, at most the namespace's
	Logger   *slog.Logger
	Observer Observer

	mu           sync.RWMutex
	coordinators [uses]Coordinator
	closed       bool
}

// An Observer is node.Observer, which documents it.
type Observer struct {
	LockWaited  func(name string, write bool, waited time.Duration, err error)
	LeaseEnded  func(name string, write bool, held time.Duration, err error)
	LatchWaited func(name string, waited time.Duration, err error)
	NodeChanged func(addr string, err error)
}

// A Use is one of the two primitives, which trust a node at different times.
type Use int

// The uses.
const (
	Locks Use = iota
	Latches
	uses
)

// A Coordinator is the actor that runs one primitive for a group.
type Coordinator interface {
	// Pushed delivers a message from a node's channel for this use.
	Pushed(node int, message string)
	// Changed says that a node's standing has changed, or that pushes may have been lost.
	Changed(node int)
	// Close ends everything that is under way, and joins the actor.
	Close()
}

// Attach returns the group's coordinator for use, which it starts if need be.
func Attach[C Coordinator](g *Group, use Use, start func(*Group) C) (coordinator C, err error) {
	if running, ok := g.Coordinator(use).(C); ok {
		return running, nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return coordinator, quorum.ErrClosed
	}
	if g.coordinators[use] == nil {
		g.coordinators[use] = start(g)
	}
	coordinator, _ = g.coordinators[use].(C)
	return coordinator, nil
}

// Coordinator returns the coordinator for use, or nil if none has started.
func (g *Group) Coordinator(use Use) Coordinator {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.coordinators[use]
}

// Changed passes news of a node to the coordinators.
func (g *Group) Changed(node int) {
	for use := range uses {
		if c := g.Coordinator(use); c != nil {
			c.Changed(node)
		}
	}
}

// CloseCoordinators closes those that have started, and lets no other start.
func (g *Group) CloseCoordinators() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	var closing sync.WaitGroup
	for use := range uses {
		if c := g.Coordinator(use); c != nil {
			closing.Go(c.Close)
		}
	}
	closing.Wait()
}

// NodeTime returns the median of what the nodes' clocks show at t.
func (g *Group) NodeTime(t clock.Time) clock.NodeTime {
	zeros := make([]clock.NodeTime, 0, 7)
	for _, n := range g.Nodes {
		if zero := n.Zero(); zero != 0 {
			zeros = append(zeros, zero)
		}
	}
	if len(zeros) == 0 {
		return 0
	}
	return quorum.Reached(zeros).Add(time.Duration(t))
}

// Overlaps reports whether both groups work on one namespace of the same nodes.
func (g *Group) Overlaps(other *Group) bool {
	if g == other {
		return true
	}
	for _, ours := range g.Nodes {
		for _, theirs := range other.Nodes {
			if who := ours.Standing().Who; who != "" && who == theirs.Standing().Who {
				return true
			}
		}
	}
	return false
}
