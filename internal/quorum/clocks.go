package quorum

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// NodeTime returns the median of what the nodes' clocks show at t.
func (g *Group) NodeTime(t clock.Time) clock.NodeTime {
	offsets := make([]clock.NodeTime, 0, UsualMaxNodes)
	for _, n := range g.Nodes {
		offset := n.ClockOffset()
		if offset != 0 {
			offsets = append(offsets, offset)
		}
	}
	if len(offsets) == 0 {
		return 0
	}
	return MajorityValue(offsets).Add(time.Duration(t))
}

// SyncClocks makes NodeTime right after a jump of our clock, and otherwise costs
// nothing. Only the nodes can tell a suspend, in which their clocks went on, from
// a wall clock that was set ahead.
func (g *Group) SyncClocks(ctx context.Context, p Primitive) error {
	if g.Clock.Synced() {
		return nil
	}
	jumped := g.Clock.Jumped()
	_, err := AskMajority(ctx, g, p, FanOut[script.None]{Call: script.Ping()}, nil)
	if err == nil {
		g.Clock.MarkSynced(jumped)
	}
	return err
}

// AwaitClocks is SyncClocks for a call that waits for a lost quorum to return.
func (g *Group) AwaitClocks(ctx context.Context, p Primitive) error {
	if g.Clock.Synced() {
		return nil
	}
	began := g.Clock.Now()
	err := Retry(ctx, func() error { return g.SyncClocks(ctx, p) })
	if isFinal(err) {
		return err
	}
	return g.ContextError(ctx, p, began)
}
