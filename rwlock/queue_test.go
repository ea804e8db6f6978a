package rwlock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// inTurn is begin, for an acquisition that counts as later than all before it:
// tickets are exact only to within the error of each group's idea of the time.
func inTurn(t *testing.T, acquire acquirer) *waiter {
	started := make(chan struct{})
	w := begin(t, func(ctx context.Context) (*rwlock.Lease, error) {
		close(started)
		return acquire(ctx)
	})
	<-started
	time.Sleep(moment)
	return w
}

func TestL4WaitersEnterInArrivalOrderAndAdjacentReadersTogether(t *testing.T) {
	t.Parallel()
	turns := []string{"w", "rr", "w", "w", "rrr", "w"}
	for name, groups := range map[string]int{"one group": 1, "two groups": 2, "a group each": 9} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 3, longLease)
			parties := s.parties(groups)
			holders := []*rwlock.Lease{take(t, s.party().Lock)}
			var queue []*waiter
			for _, turn := range turns {
				for _, mode := range turn {
					queue = append(queue, inTurn(t, waitFor(parties[len(queue)%groups].RWLock, mode == 'w')))
				}
			}
			for _, turn := range turns {
				stillWaiting(t, queue...)
				release(t, holders...)
				holders = nil
				for range turn {
					holders, queue = append(holders, queue[0].entered()), queue[1:]
				}
			}
			release(t, holders...)
		})
	}
}

func TestL4ReadersBehindAWriterAllHoldAtOnce(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		parties := s.parties(5)
		writer := take(t, parties[0].Lock)
		var readers []*waiter
		for i := range 20 {
			readers = append(readers, begin(t, parties[i%len(parties)].RLock))
		}
		s.awaitEntries(21)
		stillWaiting(t, readers...)
		release(t, writer)
		var leases []*rwlock.Lease
		for _, reader := range readers {
			leases = append(leases, reader.entered())
		}
		release(t, leases...)
	})
}

func TestL4NewReaderDoesNotOvertakeAWaitingWriter(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		a, b, c := s.party(), s.party(), s.party()
		reader := take(t, a.RLock)
		writer := inTurn(t, b.Lock)
		s.awaitEntries(2)
		wantBusy(t, a.TryRLock, b.TryRLock, c.TryRLock)
		late := begin(t, a.RLock)
		stillWaiting(t, writer, late)
		release(t, reader)
		written := writer.entered()
		stillWaiting(t, late)
		release(t, written)
		release(t, late.entered())
	})
}

func TestL4NeitherModeStarves(t *testing.T) {
	for name, write := range map[string]bool{"a writer among readers": true, "a reader among writers": false} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 3, longLease)
			parties := s.parties(3)
			ctx, stop := context.WithCancel(t.Context())
			var crowd sync.WaitGroup
			defer crowd.Wait()
			defer stop()
			var guarded room
			for i := range 9 {
				crowd.Go(func() {
					for ctx.Err() == nil {
						if lease, err := waitFor(parties[i%3].RWLock, !write)(ctx); err == nil {
							guarded.visit(t, !write)
							time.Sleep(5 * time.Millisecond) // so that the readers' holds overlap
							if err := lease.Unlock(t.Context()); err != nil {
								t.Errorf("Unlock: %v", err)
							}
						}
					}
				})
			}
			eventually(t, "the crowd is busy", func() bool { return guarded.visits.Load() > 20 })
			for _, p := range []*party{parties[0], s.party()} {
				lease := take(t, waitFor(p.RWLock, write))
				guarded.visit(t, write)
				release(t, lease)
			}
		})
	}
}

// Under longLease, a wake-up that is missed is not made good within patience.
func TestL4UnlockThatRacesAFirstLockHandsOff(t *testing.T) {
	parties := newSite(t, 3, longLease).parties(2)
	lease := take(t, parties[0].Lock)
	for round := range 500 {
		next := begin(t, parties[(round+1)%2].Lock)
		time.Sleep(time.Duration(round%10) * 20 * time.Microsecond)
		release(t, lease)
		lease = next.entered()
	}
	release(t, lease)
}

func TestL4WaiterThatGaveUpDoesNotDelayTheQueue(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		a, b := s.party(), s.party()
		reader := take(t, a.RLock)
		quitter := inTurn(t, b.Lock)
		behind := []*waiter{begin(t, b.RLock), begin(t, a.RLock)}
		stillWaiting(t, behind...)
		quitter.cancel()
		wantErr(t, quitter.failed(), context.Canceled)
		release(t, behind[0].entered(), behind[1].entered(), reader)
		s.awaitEntries(0)
	})
}

func TestL4DeadWaitersCostOneLeaseInAll(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, shortLease)
	holder, doomed, live := s.party(), s.parties(6), s.party()
	lease := take(t, holder.Lock)
	for i := range 30 {
		ctx := within(t, time.Duration(i)*200*time.Microsecond)
		wantErr(t, refused(ctx, t, waitFor(doomed[i%len(doomed)].RWLock, i%3 > 0)), context.DeadlineExceeded)
	}
	s.awaitEntries(1)
	for range 10 {
		begin(t, doomed[0].Lock)
	}
	for _, p := range doomed[1:] {
		begin(t, p.Lock)
	}
	s.awaitEntries(1 + len(doomed))
	time.Sleep(moment)
	next := inTurn(t, live.Lock)

	for _, p := range doomed {
		p.vanish()
	}
	died := time.Now()
	release(t, lease)
	release(t, next.entered())
	if waited := time.Since(died); waited > 3*shortLease {
		t.Errorf("dead waiters of %d groups delayed the queue by %v, with a lease of %v", len(doomed), waited, shortLease)
	}
}

func TestL4WaitingIsNotPolled(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	parties := s.parties(5)
	lease := take(t, s.party().Lock)
	var waiters []*waiter
	for i := range 50 {
		waiters = append(waiters, begin(t, parties[i%len(parties)].Lock))
	}
	s.awaitEntries(1 + len(parties)) // each group keeps all but its oldest writer in memory
	stillWaiting(t, waiters...)

	before := s.scriptCalls()
	time.Sleep(3 * time.Second)
	const groups, nodes, seconds = 6, 3, 3
	if calls := s.scriptCalls() - before; calls > groups*nodes*seconds {
		t.Errorf("the nodes ran %d scripts in %d s: more than one a second for each group and node", calls, seconds)
	}
	release(t, lease)
}

func TestL4WaiterEntersAlthoughEveryPushIsLost(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, shortLease)
	holder, deaf := s.party(), s.party()
	deaf.onEveryLink((*proptest.Link).DropPushes)
	lease := take(t, holder.Lock)
	next := begin(t, deaf.Lock)
	s.awaitEntries(2)
	release(t, lease)
	release(t, next.entered())
}

func TestL4WaiterLearnsOfAGrantMadeWhileItWasDisconnected(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		holder, away := s.party(), s.party()
		lease := take(t, holder.Lock)
		next := begin(t, away.Lock)
		s.awaitEntries(2)
		away.vanish()
		release(t, lease)
		away.net.Heal()
		release(t, next.entered())
	})
}

func TestL4WaiterWithoutAMajorityBlocksNobody(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, shortLease)
	holder, stranded, other := s.party(), s.party(), s.party()
	lease := take(t, holder.Lock)
	oldest := inTurn(t, stranded.Lock)
	s.awaitEntries(2)
	stranded.net.Link(1).Cut()
	s.Kill(2)
	release(t, lease)
	lease = take(t, other.Lock) // needs node 0, the only one that the oldest waiter reaches

	younger := inTurn(t, holder.Lock)
	stranded.net.Heal()
	s.awaitEntries(3, 0, 1)
	release(t, lease)
	lease = oldest.entered() // it has kept its place
	release(t, lease)
	release(t, younger.entered())
}

func TestG2CancellationThatRacesAGrantLeavesNothing(t *testing.T) {
	s := newSite(t, 3, longLease)
	a, b := s.party(), s.party()
	for round := range 200 {
		lease := take(t, a.Lock)
		racer := begin(t, waitFor(b.RWLock, round%2 == 0))
		timer := time.AfterFunc(time.Duration(round)*10*time.Microsecond, racer.cancel)
		release(t, lease)
		await(t, racer.done, "the racer returns")
		timer.Stop()
		if !errors.Is(racer.err, context.Canceled) {
			release(t, racer.entered())
		}
	}
	s.awaitEntries(0)
}
