package repair

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// sweepsInFlight keeps other requests from waiting long behind a sweep on nodes that are
// near, and starts 3,200 latches a second where each has to wait for a distant one.
var sweepsInFlight = quorum.WindowSize{Narrow: 128, Wide: 2048, WidenAfter: 40 * time.Millisecond}

// FinishSweep processes what pages of script.Sweep have found. It has each node verify
// the sets of its live latches, and sweeps each latch whose ttl has run out, once.
func (c *Client) FinishSweep(ctx context.Context, pages []quorum.Reply[script.Swept], grace time.Duration) {
	var expired []string
	verify := quorum.FanOut[script.None]{
		PerNode: map[int]script.TypedCall[script.None]{},
		Decide:  func([]quorum.Reply[script.None]) quorum.Decision { return quorum.WaitGracePeriod },
		Grace:   grace,
	}
	for _, page := range pages {
		names, sets := record.SplitSwept(page.Value.Found)
		expired = append(expired, names...)
		if len(sets) > 0 {
			verify.Only = append(verify.Only, page.Node)
			verify.PerNode[page.Node] = record.Verify(sets)
		}
	}
	var work sync.WaitGroup
	defer work.Wait()
	if len(verify.Only) > 0 {
		work.Go(func() { _, _ = quorum.Gather(ctx, c.group, verify) }) // a loss shows in the node's marker
	}
	for _, name := range c.reserve(expired) {
		leave, err := c.sweeps.Enter(ctx)
		if err != nil {
			c.sweeping.Delete(name)
			continue
		}
		work.Go(func() {
			defer leave()
			defer c.sweeping.Delete(name)
			c.sweepOrLog(ctx, name)
		})
	}
}

// reserve returns those of names that the group is not sweeping yet, and notes that it is. Every
// node's pages list the same latches, and two sweeps of one would outbid each other.
func (c *Client) reserve(names []string) (reserved []string) {
	for _, name := range names {
		_, taken := c.sweeping.LoadOrStore(name, struct{}{})
		if !taken {
			reserved = append(reserved, name)
		}
	}
	return reserved
}

func (c *Client) sweepOrLog(ctx context.Context, name string) {
	err := c.Sweep(ctx, name)
	if err != nil && ctx.Err() == nil {
		c.group.Hooks.Log(slog.LevelDebug, "latch is left for the next sweep",
			slog.String("latch", name), slog.String("cause", err.Error()))
	}
}

// Sweep expires a latch whose ttl has run out, and frees its name if every node takes part.
func (c *Client) Sweep(ctx context.Context, name string) error {
	merged, err := c.register.Get(ctx, name)
	if err != nil {
		return err
	}
	// Rule: latch/forget-needs-all-nodes#reach
	someAreMissing := slices.ContainsFunc(c.group.Nodes, func(n quorum.Node) bool { return !canTakePart(n.State()) })
	nothingToDoYet := !merged.Exists() && someAreMissing
	if !merged.Expired || nothingToDoYet {
		return nil
	}

	view, err := c.register.TryRewrite(ctx, name)
	if err != nil {
		return err
	}
	if view.Exists() || someAreMissing {
		return nil
	}
	return c.forget(ctx, name, &view)
}

// forget deletes the records of an expired latch, once all nodes have accepted the expiry.
// One that had missed it would bring the latch back, when the others had forgotten it.
func (c *Client) forget(ctx context.Context, name string, view *register.View) error {
	ballot := view.Ballot()
	accept := record.Accept(name, ballot, &view.Header, record.Set{})
	others := []int{} // nil would be all
	for node := range c.group.Nodes {
		if !view.AcceptedBy(node) {
			others = append(others, node)
		}
	}
	replies, err := quorum.Gather(ctx, c.group, quorum.FanOut[*record.Record]{Call: accept, Only: others})
	if err != nil {
		return err
	}
	settled := quorum.Count(replies, func(reply *quorum.Reply[*record.Record]) bool {
		// Rule: latch/forget-needs-all-nodes#accept
		return reply.Err == nil && register.Settled(reply.Value, ballot)
	})
	if settled < len(others) {
		return nil
	}
	_, err = quorum.Gather(ctx, c.group, quorum.FanOut[script.None]{Call: record.Forget(name, ballot)})
	return err
}
