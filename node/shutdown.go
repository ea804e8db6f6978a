package node

import (
	"context"
	"fmt"
)

// Shutdown is [Group.Close] that lets the holders finish. It refuses new calls and
// fails all waiters with [ErrClosed]. It goes on renewing until every lease has been
// unlocked or lost, lets the calls on latches that are under way return, and closes
// the group. If ctx ends first, it closes the group then, and returns ctx's error.
//
// Meanwhile a holder may use all methods of its lease, and nest Reentrant calls in it.
// With a context that comes from its lease it may also make any call that neither
// takes a lock nor waits for a latch, such as the CountDown that reports its work.
//
// Shutdown does not ask holders to stop. Cancel those that would not by themselves,
// such as a leader, and do not call it under a lease.
func (g *Group) Shutdown(ctx context.Context) error {
	defer g.Close()
	g.inner.BeginShutdown()
	g.stopServing()
	// Rule: shutdown/waits-for-holders
	if err := g.inner.AwaitIdle(ctx); err != nil {
		return fmt.Errorf("shutdown has cut work short: %w", err)
	}
	return nil
}
