// Package link is the side of a node.Group that coordinators use: the nodes'
// mailboxes, what each node may be counted for, and fan-out to a quorum.
package link

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/store"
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

// Failure returns the error for a quorum that fails by the given cause for each node.
func (g *Group) Failure(causes []error) error {
	names := make([]string, len(g.Nodes))
	for i, n := range g.Nodes {
		names[i] = n.String()
	}
	return &quorum.Failure{Names: names, Causes: causes}
}

// Away returns a Failure if a majority does not serve use right now, as judged
// by a caller who has waited since began.
func (g *Group) Away(use Use, began clock.Time) error {
	now := g.Clock.Now()
	overdue := min(max(now.Sub(began)/2, 5*time.Millisecond), Patience/4)
	causes, away := make([]error, len(g.Nodes)), 0
	for i, n := range g.Nodes {
		causes[i] = Trouble(n, use)
		if since := n.BusySince(); causes[i] == nil && since != 0 && now.Sub(since) >= overdue {
			causes[i] = Silent(now.Sub(since))
		}
		if causes[i] != nil {
			away++
		}
	}
	if quorum.Lost(len(g.Nodes), away) {
		return g.Failure(causes)
	}
	return nil
}

// Blame returns the error for a call that began at began and whose ctx has
// ended. It also matches ErrNoQuorum if a majority is away.
func (g *Group) Blame(ctx context.Context, use Use, began clock.Time) error {
	if away := g.Away(use, began); away != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), away)
	}
	return ctx.Err()
}

// A Carrier is embedded in node.Group. Through it, Of reaches the Group inside,
// which thus stays out of that package's API.
type Carrier struct{ group *Group }

// Carry returns the Carrier of g.
func Carry(g *Group) Carrier { return Carrier{g} }

func (c Carrier) carried() *Group { return c.group }

// Of returns the Group inside a *node.Group, or nil for nil.
func Of[G interface {
	comparable
	carried() *Group
}](g G) *Group {
	var none G
	if g == none {
		return nil
	}
	return g.carried()
}

// CheckGroup returns an error if Of has found no group.
func CheckGroup(g *Group) error {
	if g == nil {
		return fmt.Errorf("%w: the group is nil; get one from node.Connect", quorum.ErrConfig)
	}
	return nil
}

// MaxName is the length, in bytes, of the longest name or id.
const MaxName = 1024

// CheckName returns an error if text cannot serve as a name or id.
func CheckName(field, text string) error {
	if text == "" || len(text) > MaxName {
		return fmt.Errorf("%w: the %s has %d bytes; give it 1 to 1,024", quorum.ErrConfig, field, len(text))
	}
	return nil
}
