package rwlock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func TestG2EndedContextAcquiresNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	p := s.party()
	for _, acquire := range []acquirer{p.Lock, p.RLock, p.TryLock, p.TryRLock} {
		wantErr(t, refused(cancelled(t), t, acquire), context.Canceled)
	}
	release(t, take(t, s.party().TryLock))
}

func TestG2CancellationReachesNodesThatAnswerLate(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*proptest.Link){
		"late requests": (*proptest.Link).Stall,
		"late replies":  (*proptest.Link).StallReplies,
		"lost replies":  (*proptest.Link).DropReplies,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
				quitter, rival := s.party(), s.party()
				quitter.net.Link(0).Delay(0, moment)
				fault(quitter.net.Link(1))
				fault(quitter.net.Link(2))
				w := begin(t, quitter.Lock)
				eventually(t, "some node has the request", func() bool { return len(s.queue(0))+len(s.queue(1)) > 0 })
				w.cancel()
				wantErr(t, w.failed(), context.Canceled)

				quitter.net.Heal()
				release(t, take(t, rwlock.New(quitter.group, "behind the late requests").Lock))
				s.awaitEntries(0)
				release(t, take(t, rival.Lock))
			})
		})
	}
}

func TestG2RequestThatArrivesAfterItsReleaseLeavesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	p := s.party()
	release(t, take(t, p.Lock))
	s.awaitEntries(0)
	held := p.net.Link(2).HoldNextRequest()
	lease := take(t, p.Lock)
	await(t, held, "a request is held")
	s.awaitEntries(1)
	release(t, lease)
	s.awaitEntries(0)

	p.net.Heal()
	throughout(2*moment, func() {
		if left := s.queue(2); len(left) > 0 {
			t.Fatalf("the overtaken request left %v", left)
		}
	})
}

func TestG2UnlockReturnsOnTimeWhileAMajorityHangs(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		holder, rival := s.party(), s.party()
		lease := take(t, holder.Lock)
		s.awaitEntries(1)
		s.Pause(0)
		s.Pause(1)
		wantErr(t, lease.Unlock(within(t, 2*moment)), context.DeadlineExceeded, node.ErrNoQuorum)
		wantEnded(t, lease, rwlock.ErrReleased)
		s.Heal()
		s.awaitEntries(0)
		release(t, take(t, rival.Lock))
	})
}

func TestG3TimeoutMatchesErrNoQuorumOnlyIfAMajorityWasAway(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		holder, rival := s.party(), s.party()
		take(t, holder.Lock)
		for dead := range 2 {
			err := refused(within(t, time.Second), t, rival.Lock)
			wantErr(t, err, context.DeadlineExceeded)
			wantNot(t, err, node.ErrNoQuorum)
			s.Kill(dead)
		}
		err := refused(within(t, time.Second), t, rival.Lock)
		wantErr(t, err, context.DeadlineExceeded, node.ErrNoQuorum)
		wantMention(t, err, s.Addrs()[:2]...)
	})
}

func TestG3TryWithoutAMajorityIsErrNoQuorumAndNeverErrBusy(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(proptest.Cluster, int){"killed": proptest.Cluster.Kill, "hung": proptest.Cluster.Pause} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
				holder, rival := s.party(), s.party()
				take(t, holder.Lock)
				fault(s, 0)
				fault(s, 1)
				defer s.Heal()
				for _, try := range []acquirer{rival.TryLock, rwlock.New(rival.group, "free").TryRLock} {
					err := refused(patient(t), t, try)
					wantErr(t, err, node.ErrNoQuorum)
					wantNot(t, err, rwlock.ErrBusy)
					wantNot(t, err, context.DeadlineExceeded)
				}
			})
		})
	}
}

func TestG3LockAndUnlockRideOutALostQuorum(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		p := s.party()
		p.vanish()
		w := begin(t, p.Lock)
		stillWaiting(t, w)
		p.net.Heal()
		lease := w.entered()

		p.vanish()
		unlock := begin(t, func(ctx context.Context) (*rwlock.Lease, error) { return lease, lease.Unlock(ctx) })
		stillWaiting(t, unlock)
		p.net.Heal()
		wantEnded(t, unlock.entered(), rwlock.ErrReleased)
		release(t, take(t, s.party().TryLock))
	})
}

func TestG3UnlockGivesUpAfterALease(t *testing.T) {
	t.Parallel()
	p := newSite(t, 3, shortLease).party()
	lease := take(t, p.Lock)
	p.vanish()
	err := lease.Unlock(patient(t))
	wantErr(t, err, node.ErrNoQuorum)
	wantNot(t, err, context.DeadlineExceeded)
}

func TestL7ContextBoundsTheWaitNotTheHold(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, shortLease)
	holder, rival := s.party(), s.party()
	w := begin(t, holder.Lock)
	lease := w.entered()
	w.cancel()
	throughout(shortLease+moment, func() {
		must(t, lease.Err())
		must(t, lease.Context().Err())
	})
	wantBusy(t, rival.TryRLock)
	release(t, lease)
}

func TestL7UnlockUnderACancelledContextStillReleases(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		lease := take(t, s.party().Lock)
		next := begin(t, s.party().Lock)
		if err := lease.Unlock(cancelled(t)); err != nil {
			wantErr(t, err, context.Canceled)
		}
		wantErr(t, lease.Err(), rwlock.ErrReleased)
		release(t, next.entered())
	})
}

func TestL7OnlyOneUnlockSucceedsAndNoneTouchesASuccessor(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		p, rival := s.party(), s.party()
		lease := take(t, p.Lock)
		results := make([]error, 8)
		var all sync.WaitGroup
		for i := range results {
			all.Go(func() { results[i] = lease.Unlock(patient(t)) })
		}
		all.Wait()
		succeeded := 0
		for _, err := range results {
			if !errors.Is(err, rwlock.ErrReleased) {
				must(t, err)
				succeeded++
			}
		}
		if succeeded != 1 {
			t.Fatalf("%d of the Unlocks succeeded", succeeded)
		}
		wantEnded(t, lease, rwlock.ErrReleased)
		wantNot(t, lease.Err(), rwlock.ErrLost)

		successor := take(t, p.Lock)
		wantErr(t, lease.Unlock(patient(t)), rwlock.ErrReleased)
		wantErr(t, lease.Downgrade(patient(t)), rwlock.ErrReleased)
		wantErr(t, lease.TryUpgrade(patient(t)), rwlock.ErrReleased)
		wantBusy(t, rival.TryRLock)
		release(t, successor)
	})
}

func TestL8AskingAgainUnderALiveLeaseIsErrAlreadyHeld(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		p := s.party()
		for _, outer := range []acquirer{p.RLock, p.Lock} {
			lease := take(t, outer)
			other := take(t, under(lease.Context(), rwlock.New(p.group, "another name").Lock))
			for _, ctx := range []context.Context{lease.Context(), other.Context(), context.WithoutCancel(lease.Context())} {
				for _, again := range []acquirer{p.Lock, p.RLock, p.TryLock, p.TryRLock, p.with().Lock} {
					wantErr(t, refused(ctx, t, under(ctx, again)), rwlock.ErrAlreadyHeld)
				}
			}
			release(t, other, lease)
			release(t, take(t, under(context.WithoutCancel(lease.Context()), p.Lock)))
		}
	})
}

func TestL8SameNameInAnotherNamespaceIsAnotherLock(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	lease := take(t, s.party().Lock)
	abroad := s.party(func(cfg *node.Config) { cfg.Namespace = "other" })
	release(t, take(t, under(lease.Context(), abroad.Lock)), lease)
}

func TestL9DoHoldsDuringFnAndReleasesAfterwards(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		p, rival := s.party(), s.party()
		failure := errors.New("the work failed")
		err := p.Do(patient(t), func(ctx context.Context) error {
			wantBusy(t, rival.TryRLock)
			wantErr(t, refused(ctx, t, p.Lock), rwlock.ErrAlreadyHeld)
			return failure
		})
		wantErr(t, err, failure)
		wantNot(t, err, rwlock.ErrLost)
		release(t, take(t, rival.TryLock))

		must(t, p.RDo(patient(t), func(context.Context) error {
			wantBusy(t, rival.TryLock)
			release(t, take(t, rival.TryRLock))
			return nil
		}))
		take(t, rival.TryLock)

		wantErr(t, p.Do(within(t, moment), func(context.Context) error {
			t.Error("fn ran without the lock")
			return nil
		}), context.DeadlineExceeded)
	})
}

func TestL9DoReleasesOnAPanic(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	p, rival := s.party(), s.party()
	defer func() {
		if value := recover(); value != "boom" {
			t.Errorf("recovered %v, want fn's panic", value)
		}
		release(t, take(t, rival.Lock))
	}()
	must(t, p.Do(patient(t), func(context.Context) error { panic("boom") }))
}

func TestL9CallersCancellationReachesFnWhichKeepsTheLockUntilItReturns(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	p, rival := s.party(), s.party()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := p.Do(ctx, func(ctx context.Context) error {
		cancel()
		await(t, ctx.Done(), "fn's context ends")
		throughout(moment, func() { wantBusy(t, rival.TryLock) })
		return ctx.Err()
	})
	wantErr(t, err, context.Canceled)
	wantNot(t, err, rwlock.ErrLost)
	release(t, take(t, rival.Lock))
}

func TestL9LossInsideDoMatchesErrLostAndFnsError(t *testing.T) {
	t.Parallel()
	for name, result := range map[string]error{"fn fails": errors.New("the work was interrupted"), "fn succeeds": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAddrsAndClients(t, shortLease, func(t *testing.T, s *site) {
				p := s.party()
				err := p.Do(t.Context(), func(ctx context.Context) error {
					p.vanish()
					await(t, ctx.Done(), "fn's context ends")
					wantErr(t, context.Cause(ctx), rwlock.ErrLost)
					return result
				})
				wantErr(t, err, rwlock.ErrLost)
				if result != nil {
					wantErr(t, err, result)
				}
			})
		})
	}
}

func TestLeaseContextCarriesTheCallersValuesAndItsLease(t *testing.T) {
	t.Parallel()
	type traceKey struct{}
	p := newSite(t, 1, longLease).party()
	ctx := context.WithValue(patient(t), traceKey{}, "trace")
	if lease, ok := rwlock.FromContext(ctx); ok || lease != nil {
		t.Fatal("FromContext found a lease in a plain context")
	}
	outer := take(t, under(ctx, rwlock.New(p.group, "outer").Lock))
	if found, ok := rwlock.FromContext(outer.Context()); !ok || found != outer {
		t.Error("FromContext did not find the lease of its own context")
	}
	if _, ok := outer.Context().Deadline(); ok {
		t.Error("the lease's context has the deadline of the wait")
	}

	var inner *rwlock.Lease
	must(t, p.Do(outer.Context(), func(ctx context.Context) error {
		if value := ctx.Value(traceKey{}); value != "trace" {
			t.Errorf("fn's context has the value %v", value)
		}
		inner, _ = rwlock.FromContext(ctx)
		if inner == nil || inner == outer {
			t.Fatal("FromContext did not find the innermost lease")
		}
		return inner.Err()
	}))
	wantEnded(t, inner, rwlock.ErrReleased)
	release(t, outer)
}
