package rwlock_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// wantNoRoundTrip checks that no time passes in do, as it would with any message to a node.
func wantNoRoundTrip(t *testing.T, do func()) {
	t.Helper()
	began := time.Now()
	do()
	if took := time.Since(began); took != 0 {
		t.Fatalf("it took %v, and should have needed no node", took)
	}
}

// queued begins an acquisition, and returns once it has its ticket.
func queued(t *testing.T, acquire acquirer) *waiter {
	w := begin(t, acquire)
	time.Sleep(manyRoundTrips)
	return w
}

func runShared(t *testing.T, test func(t *testing.T, s *site.Site)) {
	t.Helper()
	t.Parallel()
	site.Run(t, site.Options{Lease: mediumLease}, test)
}

func TestL12ReadersOfAGroupShareAGrantAndTheLastOneDropsIt(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p, rival := join(s, identity("readers")), join(s)
		first := take(t, p.RLock)
		var second *rwlock.Lease
		wantNoRoundTrip(t, func() {
			second = take(t, p.RLock)
			release(t, take(t, p.TryRLock), first)
		})
		wantEnded(t, first, rwlock.ErrReleased)
		time.Sleep(2 * mediumLease)
		site.Must(t, second.Err())
		wantClaims(t, inspect(t, rival).Holders, rwlock.Claim{Identity: "readers"})
		release(t, second)
		release(t, take(t, rival.TryLock))
	})
}

func TestL12ReadersThatComeTogetherNeedOneEntry(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p := join(s)
		var readers []*waiter
		for range 100 {
			readers = append(readers, begin(t, p.RLock))
		}
		for _, reader := range readers {
			reader.entered()
		}
		awaitEntries(s, 1)
	})
}

// Checks: sharing/writer-is-alone
func TestL12WriterPassesTheGrantOnWithAHigherToken(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p := join(s)
		first := take(t, p.Lock)
		firstToken, err := first.Token(site.Context(t))
		site.Must(t, err)
		next := queued(t, p.Lock)
		stillWaiting(t, next)
		awaitEntries(s, 1)

		var second *rwlock.Lease
		wantNoRoundTrip(t, func() {
			release(t, first)
			second = next.entered()
		})
		secondToken, err := second.Token(site.Context(t))
		if err != nil || secondToken <= firstToken {
			t.Fatalf("got the token %d (error %v) after %d", secondToken, err, firstToken)
		}
		wantBusy(t, p.TryLock, p.TryRLock)
	})
}

func TestL4CallersOfSeveralGroupsEnterByTheirTicketsAlthoughEachSharesItsGrant(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		a, b := join(s), join(s)
		lease := take(t, a.Lock)
		var waiters []*waiter
		for _, acquire := range []acquirer{a.Lock, a.Lock, b.Lock, a.RLock, b.Lock, b.Lock, a.Lock, b.RLock} {
			waiters = append(waiters, queued(t, acquire))
		}
		for i, next := range waiters {
			stillWaiting(t, waiters[i:]...)
			release(t, lease)
			lease = next.entered()
		}
	})
}

func TestL4ReadersBehindOneEntryKeepTheirPlacesAroundAWriter(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		readers, writers := join(s), join(s)
		holder := take(t, writers.Lock)
		early := []*waiter{queued(t, readers.RLock), queued(t, readers.RLock), queued(t, readers.RLock)}
		writer := queued(t, writers.Lock)
		late := queued(t, readers.RLock)
		release(t, holder)
		leases := []*rwlock.Lease{early[0].entered(), early[1].entered(), early[2].entered()}
		stillWaiting(t, writer, late)
		release(t, leases...)
		lease := writer.entered()
		stillWaiting(t, late)
		release(t, lease)
		late.entered()
	})
}

// Checks: sharing/writer-is-not-hidden
func TestL4WriterBehindReadersOfItsGroupIsNotPassedByOtherReaders(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p := join(s)
		holder := take(t, join(s).Lock)
		first, second := queued(t, p.RLock), queued(t, p.RLock)
		writer := queued(t, p.Lock)
		late := queued(t, join(s).RLock)
		release(t, holder)
		leases := []*rwlock.Lease{first.entered(), second.entered()}
		stillWaiting(t, writer, late)
		release(t, leases...)
		release(t, writer.entered())
		late.entered()
	})
}

func TestL4SharingStopsWithinAHeartbeatIfThePushIsLost(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		p := join(s)
		p.OnEveryLink((*proptest.Link).DropPushes)
		lease := take(t, p.RLock)
		writer := begin(t, join(s).Lock)
		began := time.Now()
		for { // the readers overlap, so only the end of sharing lets the writer in
			time.Sleep(10 * time.Millisecond)
			next, err := p.TryRLock(site.Context(t))
			release(t, lease)
			if err != nil {
				break
			}
			lease = next
			if time.Since(began) > time.Second+manyRoundTrips {
				t.Fatal("readers still pass the writer after a heartbeat")
			}
		}
		writer.entered()
	})
}

func TestL12SharedLeasesEndEachByItsOwnMaxHoldAndAllByRevoke(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p := join(s)
		limited := take(t, p.with(rwlock.WithMaxHold(time.Second)).RLock)
		others := []*rwlock.Lease{take(t, p.RLock), take(t, p.RLock)}
		wantEnded(t, limited, rwlock.ErrLost)
		site.Must(t, others[0].Err())

		claims, err := join(s).Revoke(site.Context(t))
		if err != nil || len(claims) != 1 {
			t.Fatalf("Revoke returned %v and %v, want one claim", claims, err)
		}
		writer := queued(t, p.Lock)
		for _, lease := range others {
			wantEnded(t, lease, rwlock.ErrLost)
			stillWaiting(t, writer)
			site.WantError(t, lease.Unlock(site.Context(t)), rwlock.ErrLost)
		}
		writer.entered()
	})
}

func TestL1UpgradeNeedsToBeTheOnlyLeaseOnItsGrant(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p := join(s)
		first, second := take(t, p.RLock), take(t, p.RLock)
		site.WantError(t, second.TryUpgrade(site.Context(t)), rwlock.ErrBusy)
		release(t, first)
		site.Must(t, second.TryUpgrade(site.Context(t)))
		reader := queued(t, p.RLock)
		stillWaiting(t, reader)
		site.Must(t, second.Downgrade(site.Context(t)))
		reader.entered()
	})
}

func TestL12LeasesOfDifferentLengthsShareNothing(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p := join(s)
		take(t, p.RLock)
		short := take(t, p.with(rwlock.WithReadLease(shortLease)).RLock)
		if left := time.Until(short.Deadline()); left > shortLease {
			t.Fatalf("the short lease has %v left", left)
		}
		awaitEntries(s, 2)
	})
}

func TestL13LingeringGrantServesTheNextCallUntilItsTimeIsUp(t *testing.T) {
	t.Parallel()
	runForWritersAndReaders(t, func(t *testing.T, s *site.Site, write bool) {
		const linger = 2 * mediumLease
		lock := join(s).with(rwlock.WithLinger(linger))
		acquire := map[bool]acquirer{true: lock.Lock, false: lock.RLock}[write]
		lease := take(t, acquire)
		for range 3 {
			wantNoRoundTrip(t, func() { release(t, lease) })
			wantEnded(t, lease, rwlock.ErrReleased)
			time.Sleep(linger - time.Second)
			wantNoRoundTrip(t, func() { lease = take(t, acquire) })
		}
		release(t, lease)
		time.Sleep(linger + manyRoundTrips)
		if left := entries(s, 0); len(left) > 0 {
			t.Fatalf("the node still has %q", left)
		}
	})
}

func TestL13LingeringGrantGivesWayToEverybody(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p, rival := join(s), join(s)
		lock := p.with(rwlock.WithLinger(time.Hour))
		upgrade := func() {
			lease := take(t, rival.RLock)
			site.Must(t, lease.TryUpgrade(site.Context(t)))
			release(t, lease)
		}
		taking := func(acquire acquirer) func() { return func() { release(t, take(t, acquire)) } }
		for _, lingering := range []acquirer{lock.Lock, lock.RLock} {
			for _, want := range []func(){
				taking(rival.Lock), taking(rival.TryLock), taking(rival.TryRLock), taking(p.TryLock), taking(p.RLock), upgrade,
			} {
				release(t, take(t, lingering))
				began := time.Now()
				want()
				if took := time.Since(began); took > manyRoundTrips {
					t.Fatalf("it took %v", took)
				}
			}
		}
	})
}

func TestL13TryFailsSoonOnALingeringLockThatIsInUse(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		lock, rival := join(s).with(rwlock.WithLinger(time.Hour)), join(s)
		lease := take(t, lock.RLock)
		reader := take(t, rival.RLock)
		began := time.Now()
		site.WantError(t, reader.TryUpgrade(site.Context(t)), rwlock.ErrBusy)
		release(t, reader)
		wantBusy(t, rival.TryLock)
		if took := time.Since(began); took > manyRoundTrips {
			t.Fatalf("it took %v", took)
		}
		release(t, lease) // which does not linger, now that a try would take it for a holder
		release(t, take(t, rival.TryLock))
	})
}

func TestL13ProcessThatDiesWhileItLingersBlocksOthersForALeaseAtMost(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p, rival := join(s), join(s)
		release(t, take(t, p.with(rwlock.WithLinger(time.Hour)).Lock))
		synctest.Wait()
		p.vanish()
		began := time.Now()
		wantBusy(t, rival.TryLock)
		take(t, rival.Lock)
		if took := time.Since(began); took > mediumLease+mediumLease/50 {
			t.Fatalf("it took %v", took)
		}
	})
}

func TestL13CloseDropsWhatLingersAndANegativeTimeIsRefused(t *testing.T) {
	runShared(t, func(t *testing.T, s *site.Site) {
		p := join(s)
		site.WantError(t, refused(site.Context(t), t, p.with(rwlock.WithLinger(-1)).Lock), node.ErrConfig)
		release(t, take(t, p.with(rwlock.WithLinger(1<<63-1)).Lock))
		time.Sleep(2 * mediumLease)
		awaitEntries(s, 1)
		p.Leave()
		if left := entries(s, 0); len(left) > 0 {
			t.Fatalf("the node still has %q", left)
		}
	})
}
