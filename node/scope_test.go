package node_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/scope"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

type scopedName struct{ scope, name string }

func TestScopesKeepNamesApart(t *testing.T) {
	t.Parallel()
	names := []scopedName{
		{name: "a"},
		{name: scope.Join("once", "a")},
		{scope: "election", name: "a"},
		{scope: "once", name: "a"},
		{scope: strings.Repeat("s", 64), name: strings.Repeat("n", 1024)},
	}
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		for i, n := range names {
			site.Value(rwlock.New(g, n.name, rwlock.WithScope(n.scope)).TryLock(ctx))(t)
			site.Value(latch.New(ctx, g, n.name, i+1, latch.WithScope(n.scope)))(t)
		}
		var latches []scopedName
		for info, err := range latch.List(ctx, g) {
			site.Must(t, err)
			latches = append(latches, scopedName{scope: info.Scope, name: info.Name})
		}
		if !slices.Equal(latches, names) {
			t.Errorf("listed the latches %q, want %q", latches, names)
		}

		_, err := rwlock.New(g, "a", rwlock.WithScope("election")).TryLock(ctx)
		site.WantErrorText(t, err, `election "a": `)
		_, err = latch.Attach(ctx, g, "b", latch.WithScope("once"))
		site.WantErrorText(t, err, `once "b": not found`)
		for _, bad := range []string{"a:b", strings.Repeat("s", 65)} {
			site.WantError(t, site.ErrorOf(rwlock.New(g, "a", rwlock.WithScope(bad)).Lock(ctx)), node.ErrConfig)
			site.WantError(t, site.ErrorOf(latch.Attach(ctx, g, "a", latch.WithScope(bad))), node.ErrConfig)
		}
	})
}

func TestObserverHearsOnlyOfNamesWithoutAScope(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		var heard []string
		onLock := func(name string, _ bool, _ time.Duration, _ error) { heard = append(heard, name) }
		onLatch := func(name string, _ time.Duration, _ error) { heard = append(heard, name) }
		g := s.Join(func(cfg *node.Config) {
			cfg.Observer = node.Observer{LockWaited: onLock, LeaseEnded: onLock, LatchWaited: onLatch}
		}).Group
		name := scope.Join("once", "a") // a name of the user's, however it looks
		for _, in := range []string{"once", ""} {
			site.Must(t, cycle(ctx, rwlock.New(g, name, rwlock.WithScope(in))))
			site.Must(t, site.Value(latch.New(ctx, g, name, 0, latch.WithScope(in)))(t).Wait(ctx))
		}
		if !slices.Equal(heard, []string{name, name, name}) {
			t.Errorf("the hooks heard of %q, want %q once each", heard, name)
		}
	})
}
