package rwlock_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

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
	withAddrsAndClients(t, shortLease, func(t *testing.T, s *site) {
		parties, rival := s.parties(4), s.party()
		leases := []*rwlock.Lease{take(t, rwlock.New(parties[0].group, "written").Lock)}
		for i := range 20 {
			leases = append(leases, take(t, parties[i%len(parties)].RLock))
		}
		throughout(3*shortLease, func() {
			for _, lease := range leases {
				must(t, lease.Err())
				if left := time.Until(lease.Deadline()); left <= 0 || left > shortLease {
					t.Fatalf("a live lease of %v has %v left", shortLease, left)
				}
			}
			wantBusy(t, rival.TryLock, rwlock.New(rival.group, "written").TryRLock)
		})
		release(t, leases...)
		release(t, take(t, rival.TryLock))
	})
}

func TestL2LeaseSurvivesAnOutageAcrossARenewal(t *testing.T) {
	t.Parallel()
	const term = 3 * time.Second
	withAddrsAndClients(t, term, func(t *testing.T, s *site) {
		holder, rival := s.party(), s.party()
		lease := take(t, holder.Lock)
		s.awaitEntries(1)
		holder.vanish()
		for i := range 3 {
			s.Pause(i)
		}
		holder.net.Heal()
		time.Sleep(1200 * time.Millisecond)
		s.Heal()
		throughout(term+moment, func() { must(t, lease.Err()) })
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
			t.Parallel()
			s := newSite(t, c.nodes, shortLease)
			holder, rival := s.party(), s.party()
			lease := take(t, holder.Lock)
			next := begin(t, after(lease, rival.Lock))
			s.awaitEntries(2)
			for _, i := range c.dead {
				s.Kill(i)
			}
			throughout(shortLease*3/2, func() { must(t, lease.Err()) })
			release(t, lease)
			release(t, next.entered())
		})
	}
}

func TestL2HolderCollectsANodeThatItEnteredWithout(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, 2*shortLease)
	holder := s.party()
	holder.net.Link(2).Cut()
	lease := take(t, holder.Lock)
	holder.net.Heal()
	s.awaitEntries(1)
	s.Kill(0)
	throughout(s.lease+moment, func() { must(t, lease.Err()) })
	release(t, lease)
}

func TestL2CutOffHolderIsToldBeforeItsSuccessorEnters(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*proptest.Link){
		"cut": (*proptest.Link).Cut, "stalled": (*proptest.Link).Stall, "black hole": (*proptest.Link).BlackHole,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAddrsAndClients(t, shortLease, func(t *testing.T, s *site) {
				holder, rival := s.party(), s.party()
				lease := take(t, holder.Lock)
				next := begin(t, after(lease, rival.Lock))
				s.awaitEntries(2)
				fault(holder.net.Link(0))
				fault(holder.net.Link(1))
				successor := next.entered()
				wantEnded(t, lease, rwlock.ErrLost)

				holder.net.Heal()
				throughout(2*moment, func() { wantErr(t, lease.Err(), rwlock.ErrLost) })
				release(t, successor)
			})
		})
	}
}

func TestL2ErrAgreesWithTheDeadline(t *testing.T) {
	t.Parallel()
	holder := newSite(t, 3, shortLease).party()
	lease := take(t, holder.Lock)
	holder.net.Pause()
	for time.Now().Before(lease.Deadline()) {
		time.Sleep(time.Until(lease.Deadline()))
	}
	wantErr(t, lease.Err(), rwlock.ErrLost)
	wantEnded(t, lease, rwlock.ErrLost)
}

func TestL1GrantsThatArriveAfterTheyRanOutGiveNoLease(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, time.Second, func(t *testing.T, s *site) {
		slow, rival := s.party(), s.party()
		slow.onEveryLink(func(l *proptest.Link) { l.Delay(0, s.lease+2*moment) })
		late := begin(t, slow.Lock)
		throughout(2*s.lease, func() { stillWaiting(t, late) })
		late.cancel()
		wantErr(t, late.failed(), context.Canceled)
		release(t, take(t, rival.Lock))
	})
}

func TestL1GrantHeldUpUntilARivalHoldsIsIgnored(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, shortLease)
	first, slow, rival := s.party(), s.party(), s.party()
	lease := take(t, first.Lock)
	late := begin(t, slow.Lock)
	s.awaitEntries(2)
	slow.net.Pause()
	release(t, lease) // the nodes push a grant to the paused party
	lease = take(t, rival.Lock)
	slow.net.Resume()
	s.awaitEntries(2)
	stillWaiting(t, late)
	release(t, lease)
	release(t, late.entered())
}

func TestL3DeadReaderIsNotKeptAliveByOthers(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, shortLease, func(t *testing.T, s *site) {
		dead, live, writer := s.party(), s.party(), s.party()
		lost, kept := take(t, dead.RLock), take(t, live.RLock)
		s.awaitEntries(2)
		dead.vanish()
		wantEnded(t, lost, rwlock.ErrLost)
		s.awaitEntries(1)
		wantBusy(t, writer.TryLock)
		release(t, kept)
		release(t, take(t, writer.TryLock))
	})
}

func TestL3UnlockLeavesOtherReadersLeasesAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	a, b := s.party(), s.party()
	kept := take(t, a.RLock)
	s.awaitEntries(1)
	stored := s.queue(0)[0]
	release(t, take(t, a.RLock), take(t, b.RLock))
	s.awaitEntries(1)
	if now := s.queue(0)[0]; now != stored {
		t.Errorf("the remaining reader's entry changed from %s to %s", stored, now)
	}
	wantBusy(t, b.TryLock)
	release(t, kept)
}

func TestL7LateUnlockIsErrLostAndSparesTheSuccessor(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]bool{"a writer follows": true, "a reader follows": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withAddrsAndClients(t, shortLease, func(t *testing.T, s *site) {
				holder, rival := s.party(), s.party()
				lease := take(t, holder.Lock)
				holder.vanish()
				successor := take(t, after(lease, waitFor(rival.RWLock, write)))
				holder.net.Heal()
				wantErr(t, lease.Unlock(patient(t)), rwlock.ErrLost)
				s.awaitEntries(1)
				wantBusy(t, rival.TryLock)
				release(t, successor)
			})
		})
	}
}

func TestL2LeaseOptionsSetTheTermOfEachMode(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	holder, rival := s.party(), s.party()
	m := holder.with(rwlock.WithWriteLease(shortLease), rwlock.WithReadLease(time.Minute))
	wantTerm := func(lease *rwlock.Lease, term time.Duration) {
		t.Helper()
		if left := time.Until(lease.Deadline()); left > term || left < term/3 {
			t.Fatalf("a new lease of %v has %v left", term, left)
		}
	}
	reader := take(t, m.RLock)
	wantTerm(reader, time.Minute)
	release(t, reader)

	writer := take(t, m.Lock)
	wantTerm(writer, shortLease)
	must(t, writer.Downgrade(patient(t)))
	holder.vanish()
	release(t, take(t, after(writer, rival.Lock))) // the downgraded lease kept its first term
}

func TestG4CloseEndsLeasesAndWaitersAndFreesTheLock(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		closing, rival := s.party(), s.party()
		lease := take(t, closing.Lock)
		waiters := []*waiter{begin(t, closing.Lock)}
		s.awaitEntries(2)
		waiters = append(waiters, begin(t, closing.RLock), begin(t, closing.Lock))
		stillWaiting(t, waiters...)
		must(t, closing.group.Close())

		wantErr(t, lease.Err(), rwlock.ErrLost, node.ErrClosed)
		wantEnded(t, lease, rwlock.ErrLost, node.ErrClosed)
		wantErr(t, lease.Unlock(patient(t)), rwlock.ErrLost)
		for _, w := range waiters {
			wantErr(t, w.failed(), node.ErrClosed)
		}
		for _, acquire := range []acquirer{closing.Lock, closing.RLock, closing.TryLock, closing.TryRLock} {
			wantErr(t, refused(patient(t), t, acquire), node.ErrClosed)
		}
		release(t, take(t, rival.TryLock))
		if open := closing.net.OpenSockets(); open > 0 && !s.ownClients {
			t.Errorf("%d sockets are open after Close", open)
		}
	})
}

func TestG4CloseAnswersCallsThatWaitForSilentNodes(t *testing.T) {
	t.Parallel()
	p := newSite(t, 3, longLease).party()
	lease := func(name string) *rwlock.Lease { return take(t, rwlock.New(p.group, name).Lock) }
	unlocked, downgraded, fenced := lease("a"), lease("b"), lease("c")
	p.net.Pause()
	calls := []*waiter{
		begin(t, func(ctx context.Context) (*rwlock.Lease, error) { return nil, unlocked.Unlock(ctx) }),
		begin(t, func(ctx context.Context) (*rwlock.Lease, error) { return nil, downgraded.Downgrade(ctx) }),
		begin(t, func(ctx context.Context) (*rwlock.Lease, error) { _, err := fenced.Token(ctx); return nil, err }),
		begin(t, p.Lock),
	}
	await(t, unlocked.Done(), "Unlock begins")
	stillWaiting(t, calls...)
	must(t, p.group.Close())
	for _, call := range calls {
		wantErr(t, call.failed(), node.ErrClosed)
	}
}
