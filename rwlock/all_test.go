package rwlock_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func ExampleDoAll() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	from := rwlock.New(group, "account/7")
	to := rwlock.New(group, "account/3")
	check(rwlock.DoAll(ctx, func(ctx context.Context) error {
		lease, _ := from.FromContext(ctx)
		token, err := lease.Token(ctx)
		fmt.Println("moving money, with a token:", token > 0)
		return err
	}, from, to))
	// Output: moving money, with a token: true
}

// doAllBothWays has two callers, which list the same two locks in opposite orders, take turns.
func doAllBothWays(t *testing.T, one, other []*rwlock.RWLock) {
	t.Helper()
	ctx := site.Within(t, 5*time.Second)
	var callers errgroup.Group
	for _, locks := range [][]*rwlock.RWLock{one, other} {
		callers.Go(func() error {
			return rwlock.DoAll(ctx, func(ctx context.Context) error {
				for _, m := range locks {
					lease, _ := m.FromContext(ctx)
					if _, err := lease.Token(ctx); err != nil {
						return err
					}
				}
				return nil
			}, locks...)
		})
	}
	site.Must(t, callers.Wait())
}

// Checks: doall/one-order
func TestL11DoAllTakesLocksInAnyOrderAndWithRepeats(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		g := s.Join().Group
		h := s.Join().Group
		doAllBothWays(t,
			[]*rwlock.RWLock{rwlock.New(g, "a"), rwlock.New(g, "b"), rwlock.New(g, "a")},
			[]*rwlock.RWLock{rwlock.New(h, "b"), rwlock.New(h, "a"), rwlock.New(g, "b")})
	})
}

func TestL11DoAllTakesOneNameInTwoNamespaces(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		here := rwlock.New(s.Join().Group, "a")
		there := rwlock.New(site.New(t, s.Options).Join().Group, "a")
		doAllBothWays(t, []*rwlock.RWLock{here, there}, []*rwlock.RWLock{there, here})
	})
}

func TestL11DoAllEndsTheWorkWhenAnyLeaseIsLost(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		g := s.Join().Group
		locks := []*rwlock.RWLock{rwlock.New(g, "a"), rwlock.New(g, "b"), rwlock.New(g, "c")}
		for _, lost := range locks {
			runs := 0
			err := rwlock.DoAll(site.Context(t), func(ctx context.Context) error {
				runs++
				site.Value(lost.Revoke(site.Context(t)))(t)
				<-ctx.Done()
				site.WantError(t, context.Cause(ctx), rwlock.ErrLost)
				return nil
			}, locks...)
			site.WantError(t, err, rwlock.ErrLost)
			site.Equal(t, "runs", runs, 1)
		}
	})
}

func TestL11DoAllStartsAgainAfterALossWhileItWaits(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		a := rwlock.New(g, "a")
		b := rwlock.New(g, "b")
		blocker := site.Value(b.Lock(ctx))(t)
		result := make(chan error, 1)
		go func() { result <- rwlock.DoAll(ctx, func(ctx context.Context) error { return ctx.Err() }, a, b) }()
		site.NotYet(t, "DoAll returns", result)
		site.Equal(t, "revoked holders", len(site.Value(a.Revoke(ctx))(t)), 1)
		site.NotYet(t, "DoAll returns", result)
		site.Must(t, blocker.Unlock(ctx))
		site.Must(t, site.Receive(t, "DoAll returns", result))
	})
}

func TestL11DoAllThatFailsLeavesNothingLocked(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		g := s.Join().Group
		a := rwlock.New(g, "a")
		b := rwlock.New(g, "b")
		mustNotRun := func(context.Context) error {
			t.Error("the function has run")
			return nil
		}
		site.Value(b.Lock(site.Context(t)))(t)
		site.WantError(t, rwlock.DoAll(site.Within(t, time.Second), mustNotRun, a, b), context.DeadlineExceeded)
		site.WantError(t, rwlock.DoAll(site.Context(t), mustNotRun, a, nil), node.ErrConfig)
		site.WantError(t, rwlock.DoAll(site.Context(t), mustNotRun, a, rwlock.New(nil, "a")), node.ErrConfig)
		site.Value(a.TryLock(site.Context(t)))(t)
	})
}
