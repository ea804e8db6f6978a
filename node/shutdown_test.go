package node_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// beginShutdown returns once the Shutdown has done all that it does without waiting.
func beginShutdown(ctx context.Context, g *node.Group) <-chan error {
	result := make(chan error, 1)
	go func() { result <- g.Shutdown(ctx) }()
	synctest.Wait()
	return result
}

func runWithShortLease(t *testing.T, test func(*testing.T, *site.Site)) {
	t.Helper()
	site.Run(t, site.Options{Lease: shortLease}, test)
}

// Checks: shutdown/waits-for-holders
func TestG12ShutdownRenewsUntilTheHoldersHaveUnlocked(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		p := s.Join()
		rival := s.Join().Group
		writer := site.Value(rwlock.New(p.Group, "written").Lock(ctx))(t)
		reader := site.Value(rwlock.New(p.Group, "read").RLock(ctx))(t)

		shutdown := beginShutdown(ctx, p.Group)
		time.Sleep(2 * shortLease)
		for name, held := range map[string]*rwlock.Lease{"written": writer, "read": reader} {
			site.NotYet(t, "Shutdown returns", shutdown)
			site.WantError(t, site.ErrorOf(rwlock.New(rival, name).TryLock(ctx)), rwlock.ErrBusy)
			site.Must(t, held.Unlock(ctx))
			site.Must(t, tryCycle(ctx, rival, name))
		}
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))
		site.Equal(t, "open sockets", p.OpenSockets(), 0)
	})
}

func TestG12ShutdownFailsWaitersAndRefusesNewCalls(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		rival := s.Join().Group
		ours := site.Value(rwlock.New(g, "ours").RLock(ctx))(t)
		theirs := site.Value(rwlock.New(rival, "theirs").Lock(ctx))(t)
		gate := site.Value(latch.New(ctx, g, "gate", 1))(t)
		waiters := []func() error{
			background(t, func() error { return cycle(ctx, rwlock.New(g, "ours")) }),
			background(t, func() error { return cycle(ours.Context(), rwlock.New(g, "theirs")) }),
			background(t, func() error { return gate.Wait(ctx) }),
		}
		awaitWaiter(t, rwlock.New(rival, "theirs"))

		shutdown := beginShutdown(ctx, g)
		for _, waiter := range waiters {
			site.WantError(t, waiter(), node.ErrClosed)
		}
		site.Equal(t, "the latch has failed", site.IsClosed(gate.Failed()), true)
		refusals := map[string]error{
			"Ready":                g.Ready(),
			"TryLock":              site.ErrorOf(rwlock.New(g, "free").TryLock(ctx)),
			"RLock beside another": site.ErrorOf(rwlock.New(g, "ours").RLock(ctx)),
			"a holder's Lock":      site.ErrorOf(rwlock.New(g, "free").Lock(ours.Context())),
			"a holder's Wait":      gate.Wait(ours.Context()),
			"Revoke":               site.ErrorOf(rwlock.New(g, "theirs").Revoke(ctx)),
			"New":                  site.ErrorOf(latch.New(ctx, g, "other", 1)),
			"CountDown":            gate.CountDown(ctx),
			"Count":                site.ErrorOf(gate.Count(ctx)),
		}
		for _, err := range latch.List(ctx, g) {
			refusals["List"] = err
		}
		for call, err := range refusals {
			if !errors.Is(err, node.ErrClosed) {
				t.Errorf("%s gives %v", call, err)
			}
		}

		site.Must(t, theirs.Unlock(ctx))
		site.Must(t, cycle(site.Within(t, shortLease/4), rwlock.New(rival, "theirs"))) // our waiter has left the queue
		site.Must(t, ours.Unlock(ctx))
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))
	})
}

func TestG12HolderFinishesItsWorkDuringShutdown(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		lock := rwlock.New(g, "report", rwlock.Reentrant())
		known := site.Value(latch.New(ctx, g, "known", 1, latch.WithTTL(shortLease)))(t)

		var shutdown <-chan error
		site.Must(t, lock.Do(ctx, func(working context.Context) error {
			shutdown = beginShutdown(ctx, g)
			time.Sleep(2 * shortLease)
			held, _ := rwlock.FromContext(working)
			site.Value(held.Token(working))(t)
			site.Must(t, lock.Do(working, func(context.Context) error { return nil }))
			site.Must(t, held.Downgrade(working))
			site.Must(t, held.TryUpgrade(working))
			site.Value(lock.Inspect(working))(t)

			site.Must(t, known.CountDown(working))
			created := site.Value(latch.New(working, g, "created", 1))(t)
			site.WantError(t, created.Wait(working), node.ErrClosed)
			return created.Arrive(working, "report")
		}))
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))

		other := s.Join().Group
		for _, name := range []string{"known", "created"} {
			wantCount(t, site.Value(latch.Attach(ctx, other, name))(t), 0)
		}
	})
}

func TestG12ShutdownClosesWhenItsContextEnds(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		g := s.Join().Group
		held := site.Value(rwlock.New(g, "name").Lock(site.Context(t)))(t)
		began := time.Now()
		site.WantError(t, g.Shutdown(site.Within(t, time.Second)), context.DeadlineExceeded)
		wantElapsed(t, began, time.Second, promptly)
		site.WantError(t, held.Err(), rwlock.ErrLost, node.ErrClosed)
		site.Must(t, tryCycle(site.Context(t), s.Join().Group, "name"))
	})
}

func TestG12ShutdownWithNothingToWaitFor(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		g := s.Join().Group
		site.Must(t, usable(site.Context(t), g, "name"))
		site.Must(t, g.Shutdown(ended))
		site.Must(t, g.Shutdown(ended))
		site.WantError(t, site.ErrorOf(g.Status(site.Context(t))), node.ErrClosed)
		site.Must(t, s.Join().Group.Shutdown(ended))
	})
}

func TestG12CloseEndsEveryShutdown(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		p := s.Join()
		held := site.Value(rwlock.New(p.Group, "name").Lock(site.Context(t)))(t)
		first := beginShutdown(t.Context(), p.Group)
		second := beginShutdown(t.Context(), p.Group)
		p.Leave()
		site.Must(t, site.Receive(t, "the first returns", first))
		site.Must(t, site.Receive(t, "the second returns", second))
		site.WantError(t, held.Err(), rwlock.ErrLost)
	})
}

func TestG12RevokedHolderMayRollBackDuringShutdown(t *testing.T) {
	site.Run(t, site.Options{Lease: lease}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		rival := rwlock.New(s.Join().Group, "name")
		job := site.Value(latch.New(ctx, g, "job", 1))(t)
		held := site.Value(rwlock.New(g, "name").Lock(ctx))(t)
		site.Value(rival.Revoke(ctx))(t)
		site.Receive(t, "the lease ends", held.Done())

		shutdown := beginShutdown(ctx, g)
		site.NotYet(t, "Shutdown returns", shutdown)
		site.WantError(t, site.ErrorOf(rival.TryLock(ctx)), rwlock.ErrBusy)
		site.Must(t, job.Abort(context.WithoutCancel(held.Context()), "revoked"))
		site.WantError(t, held.Unlock(ctx), rwlock.ErrLost)
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))
		site.Value(rival.TryLock(ctx))(t)
	})
}

func TestG12ShutdownOutlastsNoLeaseWithoutAMajority(t *testing.T) {
	inBubbles(t, linkOutages, func(t *testing.T, outage func(*proptest.Link)) {
		s := site.New(t, site.Options{Nodes: 1, Lease: shortLease})
		ctx := site.Context(t)
		p := s.Join()
		site.Value(rwlock.New(p.Group, "never unlocked").Lock(ctx))(t)
		job := site.Value(latch.New(ctx, p.Group, "job", 1))(t)
		p.OnEveryLink(outage)
		countDown := background(t, func() error { return job.CountDown(ctx) })
		synctest.Wait()

		began := time.Now()
		site.Must(t, p.Group.Shutdown(ctx))
		wantElapsed(t, began, 0, shortLease+promptly)
		site.WantError(t, countDown(), node.ErrClosed)
	})
}

func TestG12CountDownInFlightReturnsBeforeShutdown(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.JoinThrough(farAway(s)).Group
		job := site.Value(latch.New(ctx, g, "job", 2))(t)
		countDown := background(t, func() error { return job.CountDown(ctx) })
		synctest.Wait()
		site.Must(t, g.Shutdown(ctx))
		site.Must(t, countDown())
	})
}

func TestG12ShutdownDoesNotWaitForALingeringGrant(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		site.Must(t, cycle(ctx, rwlock.New(g, "name", rwlock.WithLinger(lease))))
		began := time.Now()
		site.Must(t, g.Shutdown(ctx))
		wantElapsed(t, began, 0, promptly)
		site.Must(t, tryCycle(ctx, s.Join().Group, "name"))
	})
}

func TestG12ShutdownWaitsForEachReaderOfASharedGrant(t *testing.T) {
	runWithShortLease(t, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		first := site.Value(rwlock.New(g, "name").RLock(ctx))(t)
		second := site.Value(rwlock.New(g, "name").RLock(ctx))(t)
		shutdown := beginShutdown(ctx, g)
		site.Must(t, first.Unlock(ctx))
		site.NotYet(t, "Shutdown returns", shutdown)
		site.Must(t, second.Unlock(ctx))
		site.Must(t, site.Receive(t, "Shutdown returns", shutdown))
	})
}
