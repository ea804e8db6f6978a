package rwlock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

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
	matrix := func(t *testing.T, s *site) {
		holder := s.party()
		rivals := map[string]*rwlock.RWLock{"the same RWLock": holder.RWLock, "the same group": holder.with(), "another group": s.party().RWLock}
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
		s.awaitEntries(0)
	}
	onEverySize(t, longLease, matrix)
	withAddrsAndClients(t, longLease, matrix)
}

func TestL1WriterEntersAfterTheLastReader(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		a, b := s.party(), s.party()
		readers := []*rwlock.Lease{take(t, a.RLock), take(t, a.RLock), take(t, b.RLock)}
		writer := begin(t, s.party().Lock)
		s.awaitEntries(4)
		for _, reader := range readers {
			stillWaiting(t, writer)
			release(t, reader)
		}
		release(t, writer.entered())
	})
}

func TestL1NamesAndNamespacesAreIndependent(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	a, b := s.party(), s.party()
	abroad := s.party(func(cfg *node.Config) { cfg.Namespace = "other" })
	release(t, take(t, a.TryLock), take(t, rwlock.New(b.group, lockName+"2").TryLock), take(t, abroad.TryLock))
}

func TestL1RandomMixesAllComplete(t *testing.T) {
	for _, c := range []struct {
		groups, goroutines, rounds int
		name                       string
		ownClients                 bool
	}{
		{1, 15, 30, lockName, false},
		{1, 15, 30, lockName, true},
		{16, 1, 100, lockName, false},
		{4, 4, 10, lockName, true},
		{100, 1, 1, lockName, false},
		{3, 5, 10, "{a}:b:c", false},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			s := newSite(t, 3, longLease)
			s.ownClients = c.ownClients
			var locks []*rwlock.RWLock
			for _, p := range s.parties(c.groups) {
				locks = append(locks, rwlock.New(p.group, c.name))
			}
			visitAtRandom(t, locks, c.goroutines, c.rounds)
			s.awaitEntries(0)
		})
	}
}

func TestL1HoldsWhileAMinorityIsDeadAndMessagesRepeat(t *testing.T) {
	for _, nodes := range []int{3, 5} {
		t.Run(fmt.Sprintf("%d nodes", nodes), func(t *testing.T) {
			s := newSite(t, nodes, longLease)
			var locks []*rwlock.RWLock
			for i, p := range s.parties(4) {
				p.onEveryLink((*proptest.Link).Duplicate)
				p.net.Link(i%nodes).Delay(time.Millisecond, time.Millisecond) // so that the nodes disagree on the order
				locks = append(locks, p.RWLock)
			}
			for i := range nodes / 2 {
				s.Kill(i)
			}
			visitAtRandom(t, locks, 2, 15)
		})
	}
}

func visitAtRandom(t *testing.T, locks []*rwlock.RWLock, goroutines, rounds int) {
	t.Helper()
	ctx := within(t, 4*patience)
	var guarded room
	var all sync.WaitGroup
	for i := range len(locks) * goroutines {
		all.Go(func() {
			m, random := locks[i%len(locks)], rand.New(rand.NewPCG(uint64(i), 0))
			for range rounds {
				do, write := m.RDo, random.IntN(2) == 0
				if write {
					do = m.Do
				}
				if err := do(ctx, func(context.Context) error { guarded.visit(t, write); return nil }); err != nil {
					t.Errorf("goroutine %d: %v", i, err)
					return
				}
			}
		})
	}
	all.Wait()
	if got, want := guarded.visits.Load(), int64(len(locks)*goroutines*rounds); got != want {
		t.Errorf("%d visits, want %d", got, want)
	}
}

func TestL5UnlockFreesTheLockForAnyTry(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		a, b := s.party(), s.party()
		a.net.Link(0).Delay(3*time.Millisecond, 0) // a slow node still shows departed entries
		for range 5 {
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
	for _, nodes := range []int{1, 3, 5} {
		t.Run(fmt.Sprintf("%d nodes", nodes), func(t *testing.T) {
			parties := newSite(t, nodes, longLease).parties(4)
			for round := range 25 {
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
					await(t, try.done, "TryLock returns")
					if !errors.Is(try.err, rwlock.ErrBusy) {
						winners = append(winners, try.entered())
					}
				}
				if len(winners) != 1 {
					t.Fatalf("round %d has %d winners", round, len(winners))
				}
				release(t, winners...)
			}
		})
	}
}
