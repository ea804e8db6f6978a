package rwlock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func waitFor(m *rwlock.RWLock, write bool) acquirer {
	if write {
		return m.Lock
	}
	return m.RLock
}

func tryFor(m *rwlock.RWLock, write bool) acquirer {
	if write {
		return m.TryLock
	}
	return m.TryRLock
}

func TestL1ReaderWriterMatrix(t *testing.T) {
	t.Parallel()
	matrix := func(t *testing.T, s *site.Site) {
		holder := join(s)
		rivals := map[string]*rwlock.RWLock{
			"the same RWLock": holder.RWLock,
			"the same group":  holder.with(),
			"another group":   join(s).RWLock,
		}
		for through, rival := range rivals {
			for _, c := range []struct{ holds, asks bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
				t.Logf("through %s: the holder writes: %t, the rival writes: %t", through, c.holds, c.asks)
				held := take(t, waitFor(holder.RWLock, c.holds))
				if c.holds || c.asks {
					wantBusy(t, tryFor(rival, c.asks))
					next := begin(t, waitFor(rival, c.asks))
					stillWaiting(t, next)
					release(t, held)
					release(t, next.entered())
				} else {
					release(t, take(t, rival.TryRLock), take(t, rival.RLock), held)
				}
			}
		}
		awaitEntries(s, 0)
	}
	site.RunOnEverySize(t, site.Options{Lease: longLease}, matrix)
	site.Run(t, site.Options{Lease: longLease, Clients: true}, matrix)
}

func TestL1WriterEntersAfterTheLastReader(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		a, b := join(s), join(s)
		readers := []*rwlock.Lease{take(t, a.RLock), take(t, a.RLock), take(t, b.RLock)}
		writer := begin(t, join(s).Lock)
		awaitEntries(s, 3)
		for _, reader := range readers {
			stillWaiting(t, writer)
			release(t, reader)
		}
		release(t, writer.entered())
	})
}

func TestL1NamesAndNamespacesAreIndependent(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		a, b := join(s), join(s)
		abroad := join(s, func(cfg *node.Config) { cfg.Namespace = "other" })
		release(t, take(t, a.TryLock), take(t, rwlock.New(b.Group, lockName+"2").TryLock), take(t, abroad.TryLock))
	})
}

func TestL1RandomMixesAllCompleteOnRealServers(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		groups, goroutines, turns int
		name                      string
		clients                   bool
	}{
		{groups: 1, goroutines: 15, turns: 10, name: lockName},
		{groups: 16, goroutines: 1, turns: 3, name: lockName},
		{groups: 4, goroutines: 4, turns: 4, name: lockName, clients: true},
		{groups: 3, goroutines: 5, turns: 5, name: "{a}:b:c"},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			s := site.New(t, site.Options{Lease: longLease, Clients: c.clients, Real: true})
			var locks []*rwlock.RWLock
			for _, p := range joinMany(s, c.groups) {
				locks = append(locks, rwlock.New(p.Group, c.name))
			}
			visitAtRandom(t, locks, c.goroutines, c.turns)
			awaitEntries(s, 0)
		})
	}
}

func TestL1HoldsWhileAMinorityIsDeadAndMessagesRepeat(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{3, 5} {
		t.Run(fmt.Sprintf("%d nodes", nodes), func(t *testing.T) {
			site.Run(t, site.Options{Nodes: nodes, Lease: longLease}, func(t *testing.T, s *site.Site) {
				var locks []*rwlock.RWLock
				for i, p := range joinMany(s, 4) {
					p.OnEveryLink((*proptest.Link).Duplicate)
					p.Link(i%nodes).Delay(time.Millisecond, time.Millisecond) // so that the nodes disagree on the order
					locks = append(locks, p.RWLock)
				}
				for i := range nodes / 2 {
					s.Kill(i)
				}
				visitAtRandom(t, locks, 2, 3)
			})
		})
	}
}

func visitAtRandom(t *testing.T, locks []*rwlock.RWLock, goroutines, turns int) {
	t.Helper()
	ctx := site.Context(t)
	var guarded room
	var all sync.WaitGroup
	for i := range len(locks) * goroutines {
		all.Go(func() {
			m := locks[i%len(locks)]
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for range turns {
				write := random.IntN(2) == 0
				do := m.RDo
				if write {
					do = m.Do
				}
				err := do(ctx, func(context.Context) error {
					guarded.visit(t, write)
					return nil
				})
				if err != nil {
					t.Errorf("goroutine %d: %v", i, err)
					return
				}
			}
		})
	}
	all.Wait()
	site.Equal(t, "visits", guarded.visits.Load(), int64(len(locks)*goroutines*turns))
}

func TestL5UnlockFreesTheLockForAnyTry(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		a, b := join(s), join(s)
		a.Link(0).Delay(3*time.Millisecond, 0) // a slow node still shows departed entries
		for range 2 {
			for _, first := range []acquirer{a.Lock, a.RLock, a.TryLock, a.TryRLock} {
				for _, second := range []acquirer{b.TryLock, b.TryRLock, a.TryLock} {
					release(t, take(t, first))
					release(t, take(t, second))
				}
			}
		}
	})
}

func TestL5OneOfSimultaneousTryLocksWins(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 3, 5} {
		t.Run(fmt.Sprintf("%d nodes", nodes), func(t *testing.T) {
			site.Run(t, site.Options{Nodes: nodes, Lease: longLease}, func(t *testing.T, s *site.Site) {
				parties := joinMany(s, 4)
				for _, p := range parties {
					p.OnEveryLink(func(l *proptest.Link) { l.Jitter(time.Millisecond) })
				}
				for turn := range 2 {
					start := make(chan struct{})
					var tries []*waiter
					for i := range 2 * len(parties) {
						tries = append(tries, begin(t, func(ctx context.Context) (*rwlock.Lease, error) {
							<-start
							return parties[i%len(parties)].TryLock(ctx)
						}))
					}
					close(start)
					var winners []*rwlock.Lease
					for _, try := range tries {
						site.Receive(t, "TryLock returns", try.done)
						if !errors.Is(try.err, rwlock.ErrBusy) {
							winners = append(winners, try.entered())
						}
					}
					if len(winners) != 1 {
						t.Fatalf("turn %d has %d winners", turn, len(winners))
					}
					release(t, winners...)
				}
			})
		})
	}
}
