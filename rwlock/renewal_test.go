package rwlock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// after wraps an acquirer so that it fails if it enters while earlier is live
// or has not been told of its end.
func after(earlier *rwlock.Lease, acquire acquirer) acquirer {
	return func(ctx context.Context) (*rwlock.Lease, error) {
		lease, err := acquire(ctx)
		if err == nil && (earlier.Context().Err() == nil || earlier.Err() == nil) {
			return nil, errors.New("entered before the earlier holder was told")
		}
		return lease, err
	}
}

func TestL2LeasesRenewThemselves(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		parties, rival := joinMany(s, 4), join(s)
		leases := []*rwlock.Lease{take(t, rwlock.New(parties[0].Group, "written").Lock)}
		for i := range 20 {
			leases = append(leases, take(t, parties[i%len(parties)].RLock))
		}
		throughout(3*shortLease, func() {
			for _, lease := range leases {
				site.Must(t, lease.Err())
				left := time.Until(lease.Deadline())
				if left <= 0 || left > shortLease {
					t.Fatalf("a live lease of %v has %v left", shortLease, left)
				}
			}
			wantBusy(t, rival.TryLock, rwlock.New(rival.Group, "written").TryRLock)
		})
		release(t, leases...)
		release(t, take(t, rival.TryLock))
	})
}

func TestL2LeaseSurvivesAnOutageAcrossARenewal(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	site.RunWithAddrsAndClients(t, site.Options{Lease: ttl}, func(t *testing.T, s *site.Site) {
		holder, rival := join(s), join(s)
		lease := take(t, holder.Lock)
		awaitEntries(s, 1)
		holder.vanish()
		for i := range 3 {
			s.Pause(i)
		}
		holder.Heal()
		time.Sleep(1200 * time.Millisecond)
		s.Heal()
		throughout(ttl+site.ShortWait, func() { site.Must(t, lease.Err()) })
		wantBusy(t, rival.TryLock)
		release(t, lease)
	})
}

func TestL2LeaseSurvivesTheLossOfAnyMinority(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		nodes int
		dead  []int
	}{{3, []int{0}}, {3, []int{1}}, {3, []int{2}}, {5, []int{0, 3}}} {
		t.Run(fmt.Sprintf("%v of %d", c.dead, c.nodes), func(t *testing.T) {
			site.Run(t, site.Options{Nodes: c.nodes, Lease: shortLease}, func(t *testing.T, s *site.Site) {
				holder, rival := join(s), join(s)
				lease := take(t, holder.Lock)
				next := begin(t, after(lease, rival.Lock))
				awaitEntries(s, 2)
				for _, i := range c.dead {
					s.Kill(i)
				}
				throughout(shortLease*3/2, func() { site.Must(t, lease.Err()) })
				release(t, lease)
				release(t, next.entered())
			})
		})
	}
}

func TestL2HolderCollectsANodeThatItEnteredWithout(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: 2 * shortLease}, func(t *testing.T, s *site.Site) {
		holder := join(s)
		holder.Link(2).Cut()
		lease := take(t, holder.Lock)
		holder.Heal()
		awaitEntries(s, 1)
		s.Kill(0)
		throughout(s.Options.Lease+site.ShortWait, func() { site.Must(t, lease.Err()) })
		release(t, lease)
	})
}

func TestL2CutOffHolderIsToldBeforeItsSuccessorEnters(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*proptest.Link){
		"cut": (*proptest.Link).Cut, "stalled": (*proptest.Link).Stall, "black hole": (*proptest.Link).BlackHole,
	} {
		t.Run(name, func(t *testing.T) {
			site.RunWithAddrsAndClients(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
				holder, rival := join(s), join(s)
				lease := take(t, holder.Lock)
				next := begin(t, after(lease, rival.Lock))
				awaitEntries(s, 2)
				fault(holder.Link(0))
				fault(holder.Link(1))
				successor := next.entered()
				wantEnded(t, lease, rwlock.ErrLost)

				holder.Heal()
				throughout(2*site.ShortWait, func() { site.WantError(t, lease.Err(), rwlock.ErrLost) })
				release(t, successor)
			})
		})
	}
}

func TestL2ErrAgreesWithTheDeadline(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		holder := join(s)
		lease := take(t, holder.Lock)
		holder.Pause()
		for time.Now().Before(lease.Deadline()) {
			time.Sleep(time.Until(lease.Deadline()))
		}
		site.WantError(t, lease.Err(), rwlock.ErrLost)
		wantEnded(t, lease, rwlock.ErrLost)
	})
}

func TestL1GrantsThatArriveAfterTheyRanOutGiveNoLease(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: time.Second}, func(t *testing.T, s *site.Site) {
		slow, rival := join(s), join(s)
		slow.OnEveryLink(func(l *proptest.Link) { l.Delay(0, s.Options.Lease+2*site.ShortWait) })
		late := begin(t, slow.Lock)
		throughout(2*s.Options.Lease, func() { stillWaiting(t, late) })
		late.cancel()
		site.WantError(t, late.failed(), context.Canceled)
		release(t, take(t, rival.Lock))
	})
}

func TestL1GrantHeldUpUntilARivalHoldsIsIgnored(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		first, slow, rival := join(s), join(s), join(s)
		lease := take(t, first.Lock)
		late := begin(t, slow.Lock)
		awaitEntries(s, 2)
		slow.Pause()
		release(t, lease) // the nodes push a grant to the paused party
		lease = take(t, rival.Lock)
		slow.Resume()
		awaitEntries(s, 2)
		stillWaiting(t, late)
		release(t, lease)
		release(t, late.entered())
	})
}

func TestL3DeadReaderIsNotKeptAliveByOthers(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		dead, live, writer := join(s), join(s), join(s)
		lost, kept := take(t, dead.RLock), take(t, live.RLock)
		awaitEntries(s, 2)
		dead.vanish()
		wantEnded(t, lost, rwlock.ErrLost)
		awaitEntries(s, 1)
		wantBusy(t, writer.TryLock)
		release(t, kept)
		release(t, take(t, writer.TryLock))
	})
}

func TestL3UnlockLeavesOtherReadersLeasesAlone(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		a, b := join(s), join(s)
		kept := take(t, a.RLock)
		awaitEntries(s, 1)
		stored := entries(s, 0)[0]
		release(t, take(t, a.RLock), take(t, b.RLock))
		awaitEntries(s, 1)
		now := entries(s, 0)[0]
		if now != stored {
			t.Errorf("the remaining reader's entry changed from %s to %s", stored, now)
		}
		wantBusy(t, b.TryLock)
		release(t, kept)
	})
}

func TestL7LateUnlockIsErrLostAndSparesTheSuccessor(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]bool{"a writer follows": true, "a reader follows": false} {
		t.Run(name, func(t *testing.T) {
			site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
				holder, rival := join(s), join(s)
				lease := take(t, holder.Lock)
				holder.vanish()
				successor := take(t, after(lease, waitFor(rival.RWLock, write)))
				holder.Heal()
				site.WantError(t, lease.Unlock(site.Context(t)), rwlock.ErrLost)
				awaitEntries(s, 1)
				wantBusy(t, rival.TryLock)
				release(t, successor)
			})
		})
	}
}

func TestL2LeaseOptionsSetTheTTLOfEachMode(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		holder, rival := join(s), join(s)
		m := holder.with(rwlock.WithWriteLease(shortLease), rwlock.WithReadLease(time.Minute))
		wantTTL := func(lease *rwlock.Lease, ttl time.Duration) {
			t.Helper()
			left := time.Until(lease.Deadline())
			if left > ttl || left < ttl/3 {
				t.Fatalf("a new lease of %v has %v left", ttl, left)
			}
		}
		reader := take(t, m.RLock)
		wantTTL(reader, time.Minute)
		release(t, reader)

		writer := take(t, m.Lock)
		wantTTL(writer, shortLease)
		site.Must(t, writer.Downgrade(site.Context(t)))
		holder.vanish()
		release(t, take(t, after(writer, rival.Lock))) // the downgraded lease kept its first ttl
	})
}

func TestG4CloseEndsLeasesAndWaitersAndFreesTheLock(t *testing.T) {
	t.Parallel()
	site.RunWithAddrsAndClients(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		closing, rival := join(s), join(s)
		lease := take(t, closing.Lock)
		waiters := []*waiter{begin(t, closing.RLock)}
		awaitEntries(s, 2)
		waiters = append(waiters, begin(t, closing.Lock), begin(t, closing.Lock))
		stillWaiting(t, waiters...)
		site.Must(t, closing.Group.Close())

		site.WantError(t, lease.Err(), rwlock.ErrLost, node.ErrClosed)
		wantEnded(t, lease, rwlock.ErrLost, node.ErrClosed)
		site.WantError(t, lease.Unlock(site.Context(t)), rwlock.ErrLost)
		for _, w := range waiters {
			site.WantError(t, w.failed(), node.ErrClosed)
		}
		for _, acquire := range []acquirer{closing.Lock, closing.RLock, closing.TryLock, closing.TryRLock} {
			site.WantError(t, refused(site.Context(t), t, acquire), node.ErrClosed)
		}
		release(t, take(t, rival.TryLock))
		open := closing.OpenSockets()
		if open > 0 && !s.Options.Clients {
			t.Errorf("%d sockets are open after Close", open)
		}
	})
}

func TestG4CloseAnswersCallsThatWaitForSilentNodes(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		p := join(s)
		lease := func(name string) *rwlock.Lease { return take(t, rwlock.New(p.Group, name).Lock) }
		unlocked, downgraded, fenced := lease("a"), lease("b"), lease("c")
		p.Pause()
		calls := []*waiter{
			begin(t, func(ctx context.Context) (*rwlock.Lease, error) { return nil, unlocked.Unlock(ctx) }),
			begin(t, func(ctx context.Context) (*rwlock.Lease, error) { return nil, downgraded.Downgrade(ctx) }),
			begin(t, func(ctx context.Context) (*rwlock.Lease, error) { _, err := fenced.Token(ctx); return nil, err }),
			begin(t, p.Lock),
		}
		site.Receive(t, "Unlock begins", unlocked.Done())
		stillWaiting(t, calls...)
		site.Must(t, p.Group.Close())
		for _, call := range calls {
			site.WantError(t, call.failed(), node.ErrClosed)
		}
	})
}
