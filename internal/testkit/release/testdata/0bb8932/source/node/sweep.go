package node

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// sweepPause lies between the pages of a sweep, to leave the node to other work.
const sweepPause = 2 * time.Millisecond

// sweep reclaims what has expired, once a lease. It takes the nodes in turn, so
// that a latch which has lapsed on all of them is dealt with once.
func (k *keeper) sweep(ctx context.Context) {
	g := k.group.link
	for {
		for i, n := range g.Nodes {
			for n.Standing().Down == nil && k.sweepPage(ctx, i) {
				_ = link.Sleep(ctx, sweepPause)
			}
		}
		if link.Sleep(ctx, g.Lease) != nil {
			return
		}
	}
}

func (k *keeper) sweepPage(ctx context.Context, node int) (more bool) {
	page, err := link.One(ctx, k.group.link, node, store.Sweep())
	for name, err := range link.Each(page.Value.Names, func(name string) (string, error) { return name, k.register.Sweep(ctx, name) }) {
		if err != nil && ctx.Err() == nil {
			k.group.link.Logger.Debug("latch is left for the next sweep", "latch", name, "cause", err.Error())
		}
	}
	return err == nil && page.Value.Next != ""
}
