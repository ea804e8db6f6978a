package rwlock_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func ExampleLease_Publish() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	deploy := rwlock.New(group, "deploy")
	lease, err := deploy.Lock(ctx)
	check(err)
	check(lease.Publish(ctx, "v1.4.2"))

	published, err := deploy.Published(ctx) // in any process; Watch follows it
	check(err)
	fmt.Println("deploying", published.Value)

	check(lease.Unlock(ctx))
	busy, err := deploy.Busy(ctx)
	check(err)
	fmt.Println("still busy:", busy)
	// Output:
	// deploying v1.4.2
	// still busy: false
}

// Checks: value/entry-is-not-passed-on
func TestL14ValueEndsWithItsLease(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1, Lease: time.Second}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		m := rwlock.New(g, "name", rwlock.WithLinger(time.Minute))
		wantNoValue := func() {
			t.Helper()
			site.WantError(t, site.ErrorOf(m.Published(ctx)), rwlock.ErrNotPublished)
		}
		first := site.Value(m.Lock(ctx))(t)
		next := make(chan *rwlock.Lease, 1)
		go func() {
			lease, _ := m.Lock(ctx)
			next <- lease
		}()
		site.NotYet(t, "the next writer enters", next)
		wantNoValue()

		site.Must(t, first.Publish(ctx, "first"))
		site.Must(t, first.Publish(ctx, "first"))
		site.WantError(t, first.Publish(ctx, "other"), node.ErrConfig)
		site.Equal(t, "the value", site.Value(m.Published(ctx))(t).Value, "first")
		site.Must(t, first.Unlock(ctx))
		site.WantError(t, first.Publish(ctx, "first"), rwlock.ErrReleased)
		second := site.Receive(t, "the next writer enters", next)
		wantNoValue()

		site.Must(t, second.Publish(ctx, "second"))
		site.Must(t, second.Downgrade(ctx))
		wantNoValue()
		site.Must(t, second.Unlock(ctx))
		site.Eventually(t, "the value is swept", func() bool {
			fields := site.Value(s.Admin(0).HKeys(ctx, "{quorate}:state").Result())(t)
			return !strings.Contains(strings.Join(fields, " "), "v:name")
		})
	})
}

func TestBusyCountsOnlyTheLiving(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1, Lease: time.Second}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		m := rwlock.New(s.Join().Group, "name")
		readers := []*site.Process{s.Join(), s.Join()}
		for _, p := range readers {
			site.Value(rwlock.New(p.Group, "name").RLock(ctx))(t)
		}
		for _, p := range readers {
			site.Equal(t, "busy", site.Value(m.Busy(ctx))(t), true)
			p.Crash()
			time.Sleep(2 * time.Second)
		}
		site.Equal(t, "busy", site.Value(m.Busy(ctx))(t), false)
	})
}
