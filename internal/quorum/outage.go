package quorum

import (
	"context"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/clock"
)

// A caller takes a node for silent after half the time that it has waited, within these bounds.
const (
	minSilence = 5 * time.Millisecond
	maxSilence = Timeout / 4
)

// NoQuorum returns a Failure if a majority is unavailable for p right now, as seen
// by a caller who has waited since began. Otherwise it returns nil.
func (g *Group) NoQuorum(p Primitive, began clock.Time) error {
	now := g.Clock.Now()
	silence := min(max(now.Sub(began)/2, minSilence), maxSilence)
	causes := make([]error, len(g.Nodes))
	for i, n := range g.Nodes {
		causes[i] = n.State().Unavailable(p)
		busySince := n.BusySince()
		silent := busySince != 0 && now.Sub(busySince) >= silence
		if causes[i] == nil && silent {
			causes[i] = n.NoReply(now.Sub(busySince))
		}
	}
	return g.FailureOfMajority(causes)
}

// ContextError returns the error for a call that began at began and whose ctx has
// ended. It also matches ErrNoQuorum if a majority is unavailable.
func (g *Group) ContextError(ctx context.Context, p Primitive, began clock.Time) error {
	if err := g.NoQuorum(p, began); err != nil {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return ctx.Err()
}
