package node

import (
	"context"
	"sync"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/trust"
)

// startMending has a node that has sat out caught up, unless that is under way.
func (k *keeper) startMending(ctx context.Context, s trust.Sight) {
	if running := k.mending[s.Node]; running != nil {
		select {
		case <-running:
		default:
			return
		}
	}
	done := make(chan struct{})
	k.mending[s.Node] = done
	k.group.upkeep.Go(func() {
		defer close(done)
		if err := k.mend(ctx, s); quorum.Permanent(err) {
			k.group.link.Logger.Error("node cannot be caught up", "node", k.group.nodes[s.Node].String(), "cause", err.Error())
			_ = link.Sleep(ctx, 10*s.Lease) // it takes an operator, so do not fill the log meanwhile
		}
	})
}

// mend catches a node up and marks it, if the job falls to this group.
func (k *keeper) mend(ctx context.Context, s trust.Sight) error {
	g, term := k.group.link, s.Lease/2
	ours := func(ctx context.Context) bool { // unless the node says otherwise: taking turns only saves work
		reply, err := link.One(ctx, g, s.Node, store.Volunteer(term))
		return err != nil || reply.Value && reply.Standing.Who == s.Incarnation()
	}
	if !ours(ctx) {
		return nil
	}
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	renewing.Go(func() {
		defer stop()
		for link.Sleep(ctx, term/3) == nil && ours(ctx) {
			continue
		}
	})

	if err := k.register.CatchUp(ctx, s.Node); err != nil {
		return err
	}
	for pauses := link.NewBackOff(firstRetry, longestRetry); ; {
		standing := g.Nodes[s.Node].Standing()
		marker := standing.Marker
		if standing.Who != s.Incarnation() || marker.CaughtUp {
			return nil
		}
		marker.CaughtUp, marker.Virgin = true, false
		if _, err := link.One(ctx, g, s.Node, store.Mark(marker)); ctx.Err() != nil || quorum.Permanent(err) {
			return err
		} else if err != nil {
			_ = link.Sleep(ctx, pauses.NextBackOff())
		}
	}
}
