package link

import (
	"context"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
)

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
