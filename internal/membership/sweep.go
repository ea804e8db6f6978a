package membership

import (
	"context"
	"sync"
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

// pagesInFlight lets a node's next page start before the last is finished, if that is slow.
var pagesInFlight = quorum.WindowSize{Narrow: 1, Wide: 16, WidenAfter: 25 * time.Millisecond}

// A sweepPage is what one node leaves to the group, of one page of its sweep.
type sweepPage = quorum.Reply[script.Swept]

// keepSweeping reclaims what has expired, once a lease. It first finishes the pass on the given nodes.
func (m *maintenance) keepSweeping(ctx context.Context, unfinished []int) {
	for {
		var passes sync.WaitGroup
		for _, node := range unfinished {
			passes.Go(func() { m.finishPass(ctx, node) })
		}
		passes.Wait()
		if err := clock.Sleep(ctx, m.group.Lease); err != nil {
			return
		}
		unfinished = m.notDown()
	}
}

// finishPass sweeps the rest of a node's pages, if a pass is due.
func (m *maintenance) finishPass(ctx context.Context, node int) {
	window := quorum.NewWindow(pagesInFlight)
	var pages sync.WaitGroup
	defer pages.Wait()
	asking, stop := context.WithCancel(ctx)
	defer stop()

	// The first page goes alone, as it is usually the last.
	page, err := quorum.AskNode(ctx, m.group, node, primitives.Sweep())
	if err != nil {
		return
	}
	pages.Go(func() { m.finishSweepPages(ctx, []sweepPage{page}) })
	if !page.Value.More {
		return
	}
	sweepNextPage := func() {
		page, err := quorum.AskNode(ctx, m.group, node, primitives.Sweep())
		if err != nil || !page.Value.More {
			stop()
		}
		if err == nil {
			m.finishSweepPages(ctx, []sweepPage{page})
		}
	}
	for {
		leave, err := window.Enter(asking)
		if err != nil {
			return
		}
		pages.Go(func() {
			defer leave()
			if err := clock.Sleep(asking, sweepPause); err == nil {
				sweepNextPage()
			}
		})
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
