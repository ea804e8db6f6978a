package rwlock_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// inTurn is begin, for an acquisition that counts as later than all before it:
// tickets are exact only to within the error of each group's idea of the time.
func inTurn(t *testing.T, acquire acquirer) *waiter {
	w := begin(t, acquire)
	time.Sleep(manyRoundTrips)
	return w
}

func TestL4WaitersEnterInArrivalOrderAndAdjacentReadersTogether(t *testing.T) {
	t.Parallel()
	turns := []string{"w", "rr", "w", "w", "rrr", "w"}
	for name, groups := range map[string]int{"one group": 1, "two groups": 2, "a group each": 9} {
		t.Run(name, func(t *testing.T) {
			site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
				parties := joinMany(s, groups)
				holders := []*rwlock.Lease{take(t, join(s).Lock)}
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
		})
	}
}

func TestL4ReadersBehindAWriterAllHoldAtOnce(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		parties := joinMany(s, 5)
		writer := take(t, parties[0].Lock)
		var readers []*waiter
		for i := range 20 {
			readers = append(readers, begin(t, parties[i%len(parties)].RLock))
		}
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
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		a, b, c := join(s), join(s), join(s)
		reader := take(t, a.RLock)
		writer := inTurn(t, b.Lock)
		awaitEntries(s, 2)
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
	t.Parallel()
	for name, write := range map[string]bool{"a writer among readers": true, "a reader among writers": false} {
		t.Run(name, func(t *testing.T) {
			site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
				parties := joinMany(s, 3)
				ctx, stop := context.WithCancel(t.Context())
				var others sync.WaitGroup
				defer others.Wait()
				defer stop()
				var guarded room
				for i := range 9 {
					others.Go(func() {
						for ctx.Err() == nil {
							lease, err := waitFor(parties[i%3].RWLock, !write)(ctx)
							if err == nil {
								guarded.visit(t, !write)
								time.Sleep(5 * time.Millisecond) // so that the readers' holds overlap
								if err := lease.Unlock(t.Context()); err != nil {
									t.Errorf("Unlock: %v", err)
								}
							}
						}
					})
				}
				site.Eventually(t, "the others are busy", func() bool { return guarded.visits.Load() > 20 })
				for _, p := range []*party{parties[0], join(s)} {
					lease := take(t, waitFor(p.RWLock, write))
					guarded.visit(t, write)
					release(t, lease)
				}
			})
		})
	}
}

func TestL4UnlockThatRacesAFirstLockHandsOff(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		parties := joinMany(s, 2)
		lease := take(t, parties[0].Lock)
		for turn := range 30 {
			next := begin(t, parties[(turn+1)%2].Lock)
			time.Sleep(time.Duration(turn/2) * 50 * time.Microsecond)
			release(t, lease)
			time.Sleep(manyRoundTrips)
			if !site.IsClosed(next.done) {
				t.Fatal("the waiter has missed its push")
			}
			lease = next.entered()
		}
		release(t, lease)
	})
}

func TestL4WaiterThatGaveUpDoesNotDelayTheQueue(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		a, b := join(s), join(s)
		reader := take(t, a.RLock)
		quitter := inTurn(t, b.Lock)
		behind := []*waiter{begin(t, b.RLock), begin(t, a.RLock)}
		stillWaiting(t, behind...)
		quitter.cancel()
		site.WantError(t, quitter.failed(), context.Canceled)
		release(t, behind[0].entered(), behind[1].entered(), reader)
		awaitEntries(s, 0)
	})
}

func TestL4DeadWaitersCostOneLeaseInAll(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		holder, doomed, live := join(s), joinMany(s, 6), join(s)
		lease := take(t, holder.Lock)
		for i := range 12 {
			ctx := site.Within(t, time.Duration(i)*100*time.Microsecond)
			site.WantError(t, refused(ctx, t, waitFor(doomed[i%len(doomed)].RWLock, i%3 > 0)), context.DeadlineExceeded)
		}
		awaitEntries(s, 1)
		for range 10 {
			begin(t, doomed[0].Lock)
		}
		for _, p := range doomed[1:] {
			begin(t, p.Lock)
		}
		awaitEntries(s, 1+len(doomed))
		time.Sleep(site.ShortWait)
		next := inTurn(t, live.Lock)

		for _, p := range doomed {
			p.vanish()
		}
		died := time.Now()
		release(t, lease)
		release(t, next.entered())
		waited := time.Since(died)
		if waited > 3*shortLease {
			t.Errorf("dead waiters delayed the queue by %v, with a lease of %v", waited, shortLease)
		}
	})
}

// A countingConn counts the writes to it. A script call takes at least one.
type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func countWrites(writes *atomic.Int64) func(*node.Config) {
	return func(cfg *node.Config) {
		dial := cfg.Dial
		cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return countingConn{Conn: conn, writes: writes}, nil
		}
	}
}

func TestL4WaitingIsNotPolled(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		var writes atomic.Int64
		var parties []*party
		for range 5 {
			parties = append(parties, join(s, countWrites(&writes)))
		}
		lease := take(t, join(s).Lock)
		var waiters []*waiter
		for i := range 50 {
			waiters = append(waiters, begin(t, parties[i%len(parties)].Lock))
		}
		awaitEntries(s, 1+len(parties)) // each group keeps all but its oldest writer in memory
		stillWaiting(t, waiters...)

		before := writes.Load()
		const seconds = 3
		time.Sleep(seconds * time.Second)
		sent := writes.Load() - before
		if before == 0 || sent > int64(len(parties)*len(s.Addrs())*seconds) {
			t.Errorf("%d requests, and %d more in %d s; want at most one a second on each link", before, sent, seconds)
		}
		release(t, lease)
	})
}

func TestL4WaiterEntersAlthoughEveryPushIsLost(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		holder, deaf := join(s), join(s)
		deaf.OnEveryLink((*proptest.Link).DropPushes)
		lease := take(t, holder.Lock)
		next := begin(t, deaf.Lock)
		awaitEntries(s, 2)
		release(t, lease)
		release(t, next.entered())
	})
}

func TestL4WaiterLearnsOfAGrantMadeWhileItWasDisconnected(t *testing.T) {
	t.Parallel()
	site.RunWithAddrsAndClients(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		holder, disconnected := join(s), join(s)
		lease := take(t, holder.Lock)
		next := begin(t, disconnected.Lock)
		awaitEntries(s, 2)
		disconnected.vanish()
		release(t, lease)
		disconnected.Heal()
		release(t, next.entered())
	})
}

// Checks: lock/step-aside-without-quorum
func TestL4WaiterWithoutAMajorityBlocksNobody(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		holder, stranded, other := join(s), join(s), join(s)
		lease := take(t, holder.Lock)
		oldest := inTurn(t, stranded.Lock)
		awaitEntries(s, 2)
		stranded.Link(1).Cut()
		s.Kill(2)
		release(t, lease)
		lease = take(t, other.Lock) // needs node 0, the only one that the oldest waiter reaches

		younger := inTurn(t, holder.Lock)
		stranded.Heal()
		awaitEntries(s, 3, 0, 1)
		release(t, lease)
		lease = oldest.entered() // it has kept its place
		release(t, lease)
		release(t, younger.entered())
	})
}

func TestG2CancellationThatRacesAGrantLeavesNothing(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		a, b := join(s), join(s)
		for turn := range 40 {
			lease := take(t, a.Lock)
			racer := begin(t, waitFor(b.RWLock, turn%2 == 0))
			timer := time.AfterFunc(time.Duration(turn)*25*time.Microsecond, racer.cancel)
			release(t, lease)
			site.Receive(t, "the racer returns", racer.done)
			timer.Stop()
			if !errors.Is(racer.err, context.Canceled) {
				release(t, racer.entered())
			}
		}
		awaitEntries(s, 0)
	})
}
