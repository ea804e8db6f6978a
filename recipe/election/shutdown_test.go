package election_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/election"
	"github.com/quorate/quorate/rwlock"
)

func TestG12ShutdownDoesNotWaitForFollowers(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		site.Value(election.New(s.Join().Group, "name").Campaign(ctx, "leader"))(t)
		g := s.Join().Group
		var last error
		for _, last = range election.New(g, "name").Observe(ctx) {
			site.Must(t, g.Shutdown(site.Within(t, 5*time.Second)))
		}
		site.WantError(t, last, node.ErrClosed)
	})
}

func TestG12ShutdownEndsWatchersAndLetsAHolderWakeOthers(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		firstResult := func(g *node.Group) <-chan error {
			result := make(chan error, 1)
			go func() {
				for _, err := range rwlock.New(g, "name").Watch(ctx) {
					result <- err
					return
				}
			}()
			return result
		}
		g := s.Join().Group
		ours := firstResult(g)
		theirs := firstResult(s.Join().Group)
		site.NotYet(t, "a value is seen", theirs)
		lease := site.Value(rwlock.New(g, "name").Lock(ctx))(t)

		shutdown := make(chan error, 1)
		go func() { shutdown <- g.Shutdown(ctx) }()
		synctest.Wait()
		site.WantError(t, site.Receive(t, "our watcher ends", ours), node.ErrClosed)
		site.WantError(t, site.ErrorOf(election.New(g, "name").Leader(ctx)), node.ErrClosed)
		site.Must(t, lease.Publish(ctx, "value"))
		site.Must(t, site.Receive(t, "theirs sees the value", theirs))
		site.Must(t, lease.Unlock(ctx))
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))
	})
}
