package latch_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

const (
	maxName   = 1024
	maxReason = 16 << 10
)

func TestBadArgumentsAreRefusedWithoutTheNodes(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		ctx, g, l, long := site.Within(t, testTimeout/4), p.Group, p.createOpen("job"), strings.Repeat("x", maxName+1)
		tooMany := slices.Repeat([]string{"a"}, latch.MaxIDs+1)
		p.OnEveryLink((*proptest.Link).Cut)
		for what, tc := range map[string]struct {
			err   error
			field string
		}{
			"no group":             {site.ErrorOf(latch.New(ctx, nil, "a", 1)), "group"},
			"empty name":           {site.ErrorOf(latch.New(ctx, g, "", 1)), "name"},
			"long name":            {site.ErrorOf(latch.New(ctx, g, long, 1)), "name"},
			"empty name to attach": {site.ErrorOf(latch.Attach(ctx, g, "")), "name"},
			"empty named name":     {site.ErrorOf(latch.NewNamed(ctx, g, "", []string{"a"})), "name"},
			"long open name":       {site.ErrorOf(latch.NewOpen(ctx, g, long)), "name"},
			"negative count":       {site.ErrorOf(latch.New(ctx, g, "a", -1)), "count"},
			"large count":          {site.ErrorOf(latch.New(ctx, g, "a", latch.MaxCount+1)), "count"},
			"largest int32":        {site.ErrorOf(latch.New(ctx, g, "a", math.MaxInt32)), "count"},
			"short TTL":            {site.ErrorOf(latch.New(ctx, g, "a", 1, latch.WithTTL(99*time.Millisecond))), "TTL"},
			"negative TTL":         {site.ErrorOf(latch.New(ctx, g, "a", 1, latch.WithTTL(-time.Second))), "TTL"},
			"empty id on the list": {site.ErrorOf(latch.NewNamed(ctx, g, "a", []string{"a", ""})), "id"},
			"long id on the list":  {site.ErrorOf(latch.NewNamed(ctx, g, "a", []string{long})), "id"},
			"too many ids":         {site.ErrorOf(latch.NewNamed(ctx, g, "a", tooMany)), "ids"},
			"empty id":             {l.Arrive(ctx, ""), "id"},
			"long id":              {l.Arrive(ctx, long), "id"},
			"empty barrier id":     {site.ErrorOf(l.ArriveAndWait(ctx, "")), "id"},
			"negative total":       {l.Expect(ctx, -1), "total"},
			"large total":          {l.Expect(ctx, latch.MaxCount+1), "total"},
			"long reason":          {l.Abort(ctx, strings.Repeat("x", maxReason+1)), "reason"},
		} {
			if tc.err == nil || !strings.Contains(tc.err.Error(), tc.field) || errors.Is(tc.err, node.ErrNoQuorum) {
				t.Errorf("%s: got %.200v, want an error about the %s", what, tc.err, tc.field)
			}
		}
		s.undecided(l)
		site.Equal(t, "latches", len(s.join().list()), 1)
	})
}

func TestArgumentsAtTheLimitsWork(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		p, other, longest, reason := s.join(), s.join(), strings.Repeat("x", maxName), strings.Repeat("r", maxReason)
		l := p.create(longest, latch.MaxCount)
		waiter := other.attach(longest)
		s.arrive(l, longest)
		s.pending(latch.MaxCount-1, waiter)
		site.Must(t, l.Abort(s.ctx, reason))
		site.WantErrorText(t, s.outcome(waiter), reason)

		open := p.createOpen("open")
		site.Must(t, open.Expect(s.ctx, latch.MaxCount))
		s.pending(latch.MaxCount, open)
		site.Must(t, open.Abort(s.ctx, ""))
		s.endsWith(latch.ErrAborted, open)

		s.pending(1, p.create("centuries", 1, latch.WithTTL(math.MaxInt64-1)))
	})
}

// It is simulated, because a busy machine may stall for longer than this TTL.
func TestShortestTTLWorks(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		l := s.join().create("brief", 1, latch.WithTTL(100*time.Millisecond))
		site.Equal(t, "Created", l.Created(), true)
		s.pending(1, l)
	})
}
