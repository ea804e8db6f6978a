package rwlock_test

import (
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func TestRevokeEndsALeaseThatMovesToANodeWithoutItsEntry(t *testing.T) {
	t.Parallel()
	// A stalled link delivers the holder's first WAIT after the revocation.
	for name, fault := range map[string]func(*proptest.Link){"cut": cut, "stalled": stall} {
		t.Run(name, func(t *testing.T) {
			runForWritersAndReaders(t, func(t *testing.T, s *site.Site, write bool) {
				left, middle, right := sides(s)
				holder, operator := join(s, identity("holder")), join(s)
				time.Sleep(manyRoundTrips)
				holder.on(right, fault)
				lease := take(t, waitFor(holder.RWLock, write))
				holder.on(middle, cut)
				operator.on(left, cut)
				time.Sleep(2 * time.Second)

				wantClaims(t, revoke(t, operator), rwlock.Claim{Identity: "holder", Write: write, Revoked: true})
				holder.on(right, heal)
				time.Sleep(mediumLease)
				site.WantError(t, lease.Err(), rwlock.ErrLost)
			})
		})
	}
}

func TestRevokeOutlastsTheLeaseOnANodeWhoseGrantIsOld(t *testing.T) {
	t.Parallel()
	runForWritersAndReaders(t, func(t *testing.T, s *site.Site, write bool) {
		left, middle, right := sides(s)
		holder, operator := join(s), join(s)
		lease := take(t, waitFor(holder.RWLock, write))
		time.Sleep(manyRoundTrips)
		holder.on(right, cut)
		time.Sleep(mediumLease - time.Second)
		holder.on(middle, cut)
		operator.on(left, cut)

		revoke(t, operator)
		time.Sleep(2 * time.Second) // the old grants would have run out
		holder.on(right, heal)
		time.Sleep(mediumLease)
		site.WantError(t, lease.Err(), rwlock.ErrLost)
	})
}

func TestRevokeCoversARenewalBetweenItsReadAndItsWrite(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: mediumLease}, func(t *testing.T, s *site.Site) {
		holder, operator := join(s), join(s)
		holder.Link(2).Cut()
		holder.Link(1).DropPushes()
		lease := take(t, holder.Lock)
		firstEnd := lease.Deadline()
		operator.Link(0).Cut()
		time.Sleep(mediumLease/3 - time.Second)
		operator.OnEveryLink(func(l *proptest.Link) { l.Delay(600*time.Millisecond, 0) })

		revoke(t, operator)
		if !lease.Deadline().After(firstEnd) {
			t.Fatal("the lease was not renewed meanwhile")
		}
		holder.Link(1).Cut()
		time.Sleep(time.Until(firstEnd) + 1500*time.Millisecond)
		holder.Link(2).Heal()
		time.Sleep(mediumLease)
		site.WantError(t, lease.Err(), rwlock.ErrLost)
	})
}

// Checks: revocation/majority-refuses
func TestRevokeFailsIfItsWriteReachesNoMajority(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: mediumLease}, func(t *testing.T, s *site.Site) {
		const delay = 100 * time.Millisecond
		holder, operator := join(s), join(s)
		take(t, holder.Lock)
		operator.OnEveryLink(func(l *proptest.Link) { l.Delay(delay, 0) })
		time.AfterFunc(delay*3/2, operator.vanish) // after the read
		_, err := operator.Revoke(site.Context(t))
		site.WantError(t, err, node.ErrNoQuorum)
	})
}

func TestRevokeBlocksNobodyForLongerThanTheLease(t *testing.T) {
	t.Parallel()
	runForWritersAndReaders(t, func(t *testing.T, s *site.Site, write bool) {
		left, _, right := sides(s)
		holder, operator := join(s), join(s)
		holder.RWLock = holder.with(rwlock.WithWriteLease(time.Second), rwlock.WithReadLease(time.Second))
		holder.on(right, cut)
		operator.on(left, cut)
		take(t, waitFor(holder.RWLock, write))
		holder.vanish()
		runsOut := time.Now().Add(time.Second + manyRoundTrips)

		for time.Now().Before(runsOut) { // nor does a repeat prolong it
			revoke(t, operator)
			time.Sleep(manyRoundTrips)
		}
		release(t, take(t, operator.TryLock))
		awaitEntries(s, 0, right...)
	})
}

func TestUnlockClearsTheTombstonesOfARevocation(t *testing.T) {
	t.Parallel()
	runForWritersAndReaders(t, func(t *testing.T, s *site.Site, write bool) {
		left, _, right := sides(s)
		holder, operator := join(s), join(s)
		holder.on(right, cut)
		time.Sleep(mediumLease / 2) // it has noticed, and sends nothing there
		lease := take(t, waitFor(holder.RWLock, write))
		operator.on(left, cut)
		revoke(t, operator)
		wantEnded(t, lease, rwlock.ErrLost)

		holder.on(right, heal)
		site.WantError(t, lease.Unlock(site.Context(t)), rwlock.ErrLost)
		time.Sleep(time.Second)
		release(t, take(t, operator.TryLock))
	})
}

// splitGrants gives the middle node's grant to a frozen waiter and the others to a
// holder. The operator reaches a bare majority, which has some of each.
func splitGrants(
	t *testing.T, s *site.Site, holderWrites, waiterWrites, holderSeesMiddle bool,
) (frozen, operator *party, next *waiter, lease *rwlock.Lease) {
	left, middle, right := sides(s)
	holder := join(s, identity("holder"))
	frozen, operator = join(s, identity("waiter")), join(s)
	time.Sleep(manyRoundTrips)
	frozen.on(slices.Concat(left, right), func(l *proptest.Link) { l.HoldNextRequest() })
	frozen.on(slices.Concat(left, right), stall)
	next = begin(t, waitFor(frozen.RWLock, waiterWrites))
	time.Sleep(manyRoundTrips)
	frozen.Pause()
	if !holderSeesMiddle {
		holder.on(middle, cut)
	}
	lease = take(t, waitFor(holder.RWLock, holderWrites))
	time.Sleep(manyRoundTrips)
	operator.on(left, cut)
	return frozen, operator, next, lease
}

func TestInspectAndRevokeFindTheHolderAmongSplitGrants(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name                                         string
		nodes                                        int
		holderWrites, waiterWrites, holderSeesMiddle bool
	}{
		{name: "two writers", nodes: 3, holderWrites: true, waiterWrites: true, holderSeesMiddle: true},
		{name: "two writers on five nodes", nodes: 5, holderWrites: true, waiterWrites: true, holderSeesMiddle: true},
		{name: "the holder reads", nodes: 3, waiterWrites: true, holderSeesMiddle: true},
		{name: "the waiter reads", nodes: 3, holderWrites: true, holderSeesMiddle: true},
		{name: "neither has told the nodes that it holds", nodes: 3, holderWrites: true, waiterWrites: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			site.Run(t, site.Options{Nodes: c.nodes, Lease: mediumLease}, func(t *testing.T, s *site.Site) {
				frozen, operator, next, lease := splitGrants(t, s, c.holderWrites, c.waiterWrites, c.holderSeesMiddle)
				holder := rwlock.Claim{Identity: "holder", Write: c.holderWrites}
				info := inspect(t, operator)
				wantClaims(t, info.Holders, holder)
				wantClaims(t, info.Waiters, rwlock.Claim{Identity: "waiter", Write: c.waiterWrites})

				revoked := revoke(t, operator)
				if !slices.ContainsFunc(revoked, func(c rwlock.Claim) bool { return c.Identity == "holder" }) {
					t.Fatalf("revoked %+v", revoked)
				}
				wantEnded(t, lease, rwlock.ErrLost)
				site.WantError(t, lease.Unlock(site.Context(t)), rwlock.ErrLost)
				frozen.Heal()
				thawed := time.Now()
				entered := next.entered()
				waited := time.Since(thawed)
				if waited > 2*time.Second {
					t.Fatalf("the waiter entered after %v", waited)
				}
				time.Sleep(mediumLease)
				release(t, entered)
			})
		})
	}
}

func TestInspectDoesNotTakeAMissedDowngradeForAWriter(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: mediumLease}, func(t *testing.T, s *site.Site) {
		first, second, operator := join(s, identity("first")), join(s, identity("second")), join(s)
		lease := take(t, first.Lock)
		time.Sleep(manyRoundTrips)
		first.Link(2).Cut()
		site.Must(t, lease.Downgrade(site.Context(t)))
		take(t, second.RLock)
		operator.Link(0).Cut()
		operator.Link(2).Delay(0, time.Millisecond)
		wantClaims(t, inspect(t, operator).Holders, rwlock.Claim{Identity: "first"}, rwlock.Claim{Identity: "second"})
	})
}

func TestRevokeEndsMoreHoldersThanFitAPageOrACall(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: time.Minute}, func(t *testing.T, s *site.Site) {
		const holders = 45
		ctx := site.Context(t)
		g := s.Join().Group
		var leases []*rwlock.Lease
		for i := range holders {
			ownLength := rwlock.WithReadLease(time.Minute - time.Duration(i)*time.Millisecond) // so that none is shared
			leases = append(leases, site.Value(rwlock.New(g, "name", ownLength).RLock(ctx))(t))
		}
		claims := site.Value(rwlock.New(s.Join().Group, "name").Revoke(ctx))(t)
		site.Equal(t, "revoked holders", len(claims), holders)
		for _, lease := range leases {
			site.Receive(t, "the lease ends", lease.Done())
			site.WantError(t, lease.Err(), rwlock.ErrLost)
		}
	})
}
