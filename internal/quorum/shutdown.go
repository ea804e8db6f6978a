package quorum

import (
	"context"

	"github.com/quorate/quorate/internal/errs"
)

// LeaseKey is the key under which a context has the lease that it comes from.
type LeaseKey struct{}

// BeginShutdown fails the waiters of all coordinators, also of those that start later.
func (g *Group) BeginShutdown() {
	g.mu.Lock()
	g.shuttingDown.Store(true)
	g.mu.Unlock()
	for _, coordinator := range g.runningCoordinators() {
		coordinator.RefuseWaiters()
	}
}

// ShuttingDown reports whether BeginShutdown has been called.
func (g *Group) ShuttingDown() bool { return g.shuttingDown.Load() }

// Admit returns ErrClosed for a new call during a shutdown, unless it is a holder's.
func (g *Group) Admit(ctx context.Context) error {
	if g.ShuttingDown() && ctx.Value(LeaseKey{}) == nil {
		return errs.ErrClosed
	}
	return nil
}

// AwaitIdle waits, after BeginShutdown, until a Close would cut no work short. The
// locks come first, as their holders may yet make calls on latches.
func (g *Group) AwaitIdle(ctx context.Context) error {
	for _, p := range []Primitive{Locks, Latches} {
		coordinator := g.Coordinator(p)
		if coordinator == nil {
			continue
		}
		if err := coordinator.AwaitIdle(ctx); err != nil {
			return err
		}
	}
	return nil
}
