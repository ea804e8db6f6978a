package membership

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/primitives"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

const (
	// sweepPause lies between the pages of a sweep, to leave the nodes to other work.
	sweepPause = 2 * time.Millisecond
	// sweepScriptTime is ample for a busy node to run a page.
	sweepScriptTime = 50 * time.Millisecond
)

// A sweepPage is what one node leaves to the group, of one page of its sweep.
type sweepPage = quorum.Reply[script.Swept]

// keepSweeping reclaims what has expired, once a lease. It first finishes the pass on the given nodes.
func (m *maintenance) keepSweeping(ctx context.Context, unfinished []int) {
	for {
		for len(unfinished) > 0 {
			if err := clock.Sleep(ctx, sweepPause); err != nil {
				return
			}
			unfinished = m.finishSweepPages(ctx, m.nextSweepPages(ctx, unfinished))
		}
		if err := clock.Sleep(ctx, m.group.Lease); err != nil {
			return
		}
		unfinished = m.notDown()
	}
}

func (m *maintenance) nextSweepPages(ctx context.Context, nodes []int) []sweepPage {
	pages, _ := quorum.Gather(ctx, m.group, quorum.FanOut[script.Swept]{
		Call:   primitives.Sweep(),
		Only:   nodes,
		Decide: func([]sweepPage) quorum.Decision { return quorum.WaitGracePeriod },
		Grace:  m.sweepGrace(),
	})
	return pages
}

// sweepGrace is long enough for a distant node, and no longer, since one may just have hung.
func (m *maintenance) sweepGrace() time.Duration {
	return sweepScriptTime + 2*time.Duration(m.longestRoundTrip.Load())
}

// finishSweepPages processes what the pages have found, and returns the nodes that have more.
func (m *maintenance) finishSweepPages(ctx context.Context, pages []sweepPage) (unfinished []int) {
	m.repairs.FinishSweep(ctx, pages, m.sweepGrace())
	for _, page := range pages {
		if page.Value.More {
			unfinished = append(unfinished, page.Node)
		}
	}
	return unfinished
}
