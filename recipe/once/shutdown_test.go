package once_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/once"
	"github.com/quorate/quorate/rwlock"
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

func TestG12HolderThatCallsDuringShutdownLeavesTheRunnerAlone(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		finish := make(chan struct{})
		runner := start(ctx, s.Join(), latch.Forever, func(context.Context) ([]byte, error) {
			<-finish
			return []byte("done"), nil
		})
		waiter := start(ctx, s.Join(), latch.Forever, returns("a waiter ran"))

		g := s.Join().Group
		held := site.Value(rwlock.New(g, "other").Lock(ctx))(t)
		shutdown := make(chan error, 1)
		go func() { shutdown <- g.Shutdown(ctx) }()
		synctest.Wait()
		_, err := once.Do(held.Context(), g, "job", latch.Forever, returns("the holder ran"))
		site.WantError(t, err, node.ErrClosed)
		site.Must(t, held.Unlock(ctx))
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))

		close(finish)
		wantResult(t, runner, "done")
		wantResult(t, waiter, "done")
	})
}
