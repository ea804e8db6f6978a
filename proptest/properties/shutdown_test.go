package properties

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

// shutdownProperty is lockProperty with groups that shut down under their callers. It
// checks that Shutdown takes no lease from its holder while it has time (G12).
func shutdownProperty(r *proptest.Run) {
	parties := newParties(r)
	checkers := newLockCheckers(r, oneOf(r.Rapid, 1, 2, 4))
	startVisits(r, parties, checkers, len(parties)+len(checkers), 4, lease)
	for _, p := range parties {
		after := drawPause(r.Rapid, lease) + drawPause(r.Rapid, 32*hop)
		within := oneOf(r.Rapid, lease/4, 60*lease, 60*lease)
		r.Go(func() {
			sleep(r.Context(), after)
			p.shutDown(checkers, within)
		})
	}
	finishVisits(r, parties, checkers)
	awaitCleanNodes(r, parties[0])
}

// shutDown returns when the party has another group.
func (p *party) shutDown(checkers []*lockChecker, within time.Duration) {
	s := p.session()
	if s.ending.Swap(true) {
		return
	}
	held := p.liveLeases(checkers)
	close(s.closing)
	p.run.Logf("client %d shuts its group down within %v", p.client, within)
	ctx, cancel := context.WithTimeout(p.run.Context(), within)
	defer cancel()
	err := s.group.Shutdown(ctx)
	if err != nil && ctx.Err() == nil {
		p.run.Errorf("G12: client %d: Shutdown failed for no reason: %v", p.client, err)
	}
	for _, h := range held {
		if err == nil && errors.Is(h.Err(), node.ErrClosed) {
			p.run.Errorf("G12: Shutdown has ended the lease of %s: %v", h.owner, h.Err())
		}
	}
	p.connectAfter(s, s.list)
}

func (p *party) liveLeases(checkers []*lockChecker) (live []*holding) {
	ownerPrefix := fmt.Sprintf("client %d ", p.client)
	for _, checker := range checkers {
		for _, h := range checker.holders() {
			if strings.HasPrefix(h.owner, ownerPrefix) && h.Err() == nil {
				live = append(live, h)
			}
		}
	}
	return live
}
