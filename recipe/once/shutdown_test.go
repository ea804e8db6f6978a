package once_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/once"
)

func TestG12RunnerRecordsAndGetsItsResultDuringShutdown(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		mustNotRun := func(context.Context) ([]byte, error) {
			t.Error("a second caller runs")
			return nil, nil
		}
		waiter := make(chan error, 1)
		shutdown := make(chan error, 1)
		result, err := once.Do(ctx, g, "job", latch.Forever, func(context.Context) ([]byte, error) {
			go func() { waiter <- site.ErrorOf(once.Do(ctx, g, "job", latch.Forever, mustNotRun)) }()
			site.NotYet(t, "the waiter returns", waiter)
			go func() { shutdown <- g.Shutdown(ctx) }()
			synctest.Wait()
			site.WantError(t, site.Receive(t, "the waiter returns", waiter), node.ErrClosed)
			return []byte("done"), nil
		})
		site.Must(t, err)
		site.Equal(t, "the runner's result", string(result), "done")
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))

		result = site.Value(once.Do(ctx, s.Join().Group, "job", latch.Forever, mustNotRun))(t)
		site.Equal(t, "a later caller's result", string(result), "done")
	})
}
