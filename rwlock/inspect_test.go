package rwlock_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// wantClaims compares all but the ages.
func wantClaims(t *testing.T, got []rwlock.Claim, want ...rwlock.Claim) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b rwlock.Claim) bool { a.Age = 0; return a == b }) {
		t.Fatalf("got the claims %+v, want %+v", got, want)
	}
}

func inspect(t *testing.T, p *party) rwlock.Info {
	t.Helper()
	info, err := p.Inspect(patient(t))
	must(t, err)
	if info.Name != lockName {
		t.Fatalf("Inspect names the lock %q", info.Name)
	}
	return info
}

func revoke(t *testing.T, p *party) []rwlock.Claim {
	t.Helper()
	revoked, err := p.Revoke(patient(t))
	must(t, err)
	return revoked
}

func TestInspectShowsHoldersAndWaitersInOrder(t *testing.T) {
	t.Parallel()
	onEverySize(t, longLease, func(t *testing.T, s *site) {
		const odd = "web 1; \"é\"\n:x"
		a, b, c, operator := s.party(identity(odd)), s.party(identity("b")), s.party(identity("c")), s.party()
		free := inspect(t, operator)
		wantClaims(t, slices.Concat(free.Holders, free.Waiters))

		began := time.Now()
		inTurn(t, a.RLock).entered()
		inTurn(t, b.RLock).entered()
		inTurn(t, c.Lock)
		inTurn(t, b.RLock)
		s.awaitEntries(4)
		for i := range len(s.Addrs()) / 2 {
			s.Kill(i)
		}
		info := inspect(t, operator)
		wantClaims(t, info.Holders, rwlock.Claim{Identity: odd}, rwlock.Claim{Identity: "b"})
		wantClaims(t, info.Waiters, rwlock.Claim{Identity: "c", Write: true}, rwlock.Claim{Identity: "b"})
		if age := info.Holders[0].Age; age < 3*moment || age > time.Since(began)+moment || age <= info.Waiters[1].Age {
			t.Errorf("%v after the first request, Inspect shows %+v", time.Since(began), info)
		}
	})
}

func TestInspectDoesNotTakeAMinorityGrantForAHolder(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	holder, rival := s.party(identity("holder")), s.party(identity("rival"))
	holder.net.Link(0).Cut()
	take(t, holder.Lock)
	begin(t, rival.Lock)
	s.awaitEntries(1, 0)
	s.awaitEntries(2, 1, 2)
	for range 10 { // any two nodes may answer first
		info := inspect(t, rival)
		wantClaims(t, info.Holders, rwlock.Claim{Identity: "holder", Write: true})
		wantClaims(t, info.Waiters, rwlock.Claim{Identity: "rival", Write: true})
	}
}

func TestListYieldsEveryHeldNameOnceAndSorted(t *testing.T) {
	s := newSite(t, 3, longLease)
	holder, operator := s.party(identity("holder")), s.party()
	_, err := latch.New(patient(t), holder.group, "a latch", 1)
	must(t, err)
	release(t, take(t, holder.Lock))
	var want []string
	var waiters []*waiter
	for i := range 1200 { // more than a page
		want = append(want, fmt.Sprintf("name %04d", i))
		waiters = append(waiters, begin(t, rwlock.New(holder.group, want[i]).Lock))
	}
	for _, w := range waiters {
		w.entered()
	}

	var got []string
	for info, err := range rwlock.List(patient(t), operator.group) {
		must(t, err)
		wantClaims(t, info.Holders, rwlock.Claim{Identity: "holder", Write: true})
		got = append(got, info.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("List yields %d names, want %d in order: %q", len(got), len(want), got)
	}
	for info, err := range rwlock.List(patient(t), operator.group) {
		if must(t, err); info.Name != want[0] {
			t.Errorf("a second listing starts at %q", info.Name)
		}
		break
	}
}

func TestG3InspectListAndRevokeSayWhyTheyFail(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	p := s.party()
	wantAll := func(ctx context.Context, target error) {
		t.Helper()
		_, err := p.Inspect(ctx)
		wantErr(t, err, target)
		_, err = p.Revoke(ctx)
		wantErr(t, err, target)
		var errs []error
		for _, err := range rwlock.List(ctx, p.group) {
			errs = append(errs, err)
		}
		if len(errs) != 1 {
			t.Fatalf("List yields %v, want one error", errs)
		}
		wantErr(t, errs[0], target)
	}
	wantAll(cancelled(t), context.Canceled)
	s.Kill(0)
	s.Kill(1)
	wantAll(patient(t), node.ErrNoQuorum)
	must(t, p.group.Close())
	wantAll(patient(t), node.ErrClosed)
}

func TestL1RevokedHolderIsToldAndKeepsOthersOutUntilItUnlocks(t *testing.T) {
	t.Parallel()
	onEverySize(t, longLease, func(t *testing.T, s *site) {
		holder, rival, operator := s.party(identity("stuck")), s.party(), s.party()
		wantClaims(t, revoke(t, operator))
		lease := take(t, holder.Lock)
		next := begin(t, rival.Lock)
		s.awaitEntries(2)

		stuck := rwlock.Claim{Identity: "stuck", Write: true, Revoked: true}
		wantClaims(t, revoke(t, operator), stuck)
		wantEnded(t, lease, rwlock.ErrLost)
		wantMention(t, lease.Err(), "revoked")
		stillWaiting(t, next)
		wantClaims(t, inspect(t, operator).Holders, stuck)

		wantErr(t, lease.Unlock(patient(t)), rwlock.ErrLost)
		release(t, next.entered())
		release(t, take(t, holder.TryLock))
	})
}

func TestL1RevokedReadersThatNeverUnlockRunOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, shortLease)
	told, deaf, rival := s.party(), s.party(), s.party()
	for i := range 3 {
		deaf.net.Link(i).DropPushes()
	}
	first, second := take(t, told.RLock), take(t, deaf.RLock)
	next := begin(t, after(first, after(second, rival.Lock)))
	s.awaitEntries(3)
	if revoked := revoke(t, rival); len(revoked) != 2 {
		t.Fatalf("revoked %+v, want both readers", revoked)
	}
	release(t, next.entered())
	wantEnded(t, first, rwlock.ErrLost)
	wantEnded(t, second, rwlock.ErrLost)
}

func TestL1RevokeDoesNotAdmitAnybodyBesideAHolderThatCannotBeTold(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, 2*shortLease)
	holder, rival := s.party(), s.party()
	lease := take(t, holder.Lock)
	holder.net.Pause()
	if revoked := revoke(t, rival); len(revoked) != 1 {
		t.Fatalf("revoked %+v, want the holder", revoked)
	}
	release(t, take(t, after(lease, rival.Lock)))
}
