package rwlock_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// wantClaims compares all but the ages.
func wantClaims(t *testing.T, got []rwlock.Claim, want ...rwlock.Claim) {
	t.Helper()
	equal := func(a, b rwlock.Claim) bool {
		a.Age = 0
		return a == b
	}
	if !slices.EqualFunc(got, want, equal) {
		t.Fatalf("got the claims %+v, want %+v", got, want)
	}
}

func inspect(t *testing.T, p *party) rwlock.Info {
	t.Helper()
	info, err := p.Inspect(site.Context(t))
	site.Must(t, err)
	if info.Name != lockName {
		t.Fatalf("Inspect names the lock %q", info.Name)
	}
	return info
}

func revoke(t *testing.T, p *party) []rwlock.Claim {
	t.Helper()
	revoked, err := p.Revoke(site.Context(t))
	site.Must(t, err)
	return revoked
}

func TestInspectShowsHoldersAndWaitersInOrder(t *testing.T) {
	t.Parallel()
	site.RunOnEverySize(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		const odd = "web 1; \"é\"\n:x"
		a, b, c, operator := join(s, identity(odd)), join(s, identity("b")), join(s, identity("c")), join(s)
		free := inspect(t, operator)
		wantClaims(t, slices.Concat(free.Holders, free.Waiters))

		began := time.Now()
		inTurn(t, a.RLock).entered()
		inTurn(t, b.RLock).entered()
		inTurn(t, c.Lock)
		inTurn(t, b.RLock)
		awaitEntries(s, 4)
		for i := range len(s.Addrs()) / 2 {
			s.Kill(i)
		}
		info := inspect(t, operator)
		wantClaims(t, info.Holders, rwlock.Claim{Identity: odd}, rwlock.Claim{Identity: "b"})
		wantClaims(t, info.Waiters, rwlock.Claim{Identity: "c", Write: true}, rwlock.Claim{Identity: "b"})
		age := info.Holders[0].Age
		if age < 3*manyRoundTrips || age > time.Since(began)+site.ShortWait || age <= info.Waiters[1].Age {
			t.Errorf("%v after the first request, Inspect shows %+v", time.Since(began), info)
		}
	})
}

func TestInspectDoesNotTakeAMinorityGrantForAHolder(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		holder, rival := join(s, identity("holder")), join(s, identity("rival"))
		holder.Link(0).Cut()
		take(t, holder.Lock)
		begin(t, rival.Lock)
		awaitEntries(s, 1, 0)
		awaitEntries(s, 2, 1, 2)
		for range 10 { // any two nodes may answer first
			info := inspect(t, rival)
			wantClaims(t, info.Holders, rwlock.Claim{Identity: "holder", Write: true})
			wantClaims(t, info.Waiters, rwlock.Claim{Identity: "rival", Write: true})
		}
	})
}

func TestListYieldsEveryHeldNameOnceAndSorted(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Lease: longLease, Real: true})
	holder, operator := join(s, identity("holder")), join(s)
	_, err := latch.New(site.Context(t), holder.Group, "a latch", 1)
	site.Must(t, err)
	release(t, take(t, holder.Lock))
	var want []string
	var waiters []*waiter
	for i := range 1200 { // more than a page
		want = append(want, fmt.Sprintf("name %04d", i))
		waiters = append(waiters, begin(t, rwlock.New(holder.Group, want[i]).Lock))
	}
	for _, w := range waiters {
		w.entered()
	}

	var got []string
	for info, err := range rwlock.List(site.Context(t), operator.Group) {
		site.Must(t, err)
		wantClaims(t, info.Holders, rwlock.Claim{Identity: "holder", Write: true})
		got = append(got, info.Name)
	}
	if !slices.Equal(got, want) {
		t.Errorf("List yields %d names, want %d in order: %q", len(got), len(want), got)
	}
	for info, err := range rwlock.List(site.Context(t), operator.Group) {
		site.Must(t, err)
		if info.Name != want[0] {
			t.Errorf("a second listing starts at %q", info.Name)
		}
		break
	}
}

func TestG3InspectListAndRevokeSayWhyTheyFail(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		p := join(s)
		wantAll := func(ctx context.Context, target error) {
			t.Helper()
			_, err := p.Inspect(ctx)
			site.WantError(t, err, target)
			_, err = p.Revoke(ctx)
			site.WantError(t, err, target)
			var errs []error
			for _, err := range rwlock.List(ctx, p.Group) {
				errs = append(errs, err)
			}
			if len(errs) != 1 {
				t.Fatalf("List yields %v, want one error", errs)
			}
			site.WantError(t, errs[0], target)
		}
		wantAll(cancelled(t), context.Canceled)
		s.Kill(0)
		s.Kill(1)
		wantAll(site.Context(t), node.ErrNoQuorum)
		site.Must(t, p.Group.Close())
		wantAll(site.Context(t), node.ErrClosed)
	})
}

func TestL1RevokedHolderIsToldAndKeepsOthersOutUntilItUnlocks(t *testing.T) {
	t.Parallel()
	site.RunOnEverySize(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		holder, rival, operator := join(s, identity("stuck")), join(s), join(s)
		wantClaims(t, revoke(t, operator))
		lease := take(t, holder.Lock)
		next := begin(t, rival.Lock)
		awaitEntries(s, 2)

		stuck := rwlock.Claim{Identity: "stuck", Write: true, Revoked: true}
		wantClaims(t, revoke(t, operator), stuck)
		wantEnded(t, lease, rwlock.ErrLost)
		site.WantErrorText(t, lease.Err(), "revoked")
		stillWaiting(t, next)
		wantClaims(t, inspect(t, operator).Holders, stuck)

		site.WantError(t, lease.Unlock(site.Context(t)), rwlock.ErrLost)
		release(t, next.entered())
		release(t, take(t, holder.TryLock))
	})
}

func TestL1RevokedReadersThatNeverUnlockRunOut(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		told, deaf, rival := join(s), join(s), join(s)
		for i := range 3 {
			deaf.Link(i).DropPushes()
		}
		first, second := take(t, told.RLock), take(t, deaf.RLock)
		next := begin(t, after(first, after(second, rival.Lock)))
		awaitEntries(s, 3)
		revoked := revoke(t, rival)
		if len(revoked) != 2 {
			t.Fatalf("revoked %+v, want both readers", revoked)
		}
		release(t, next.entered())
		wantEnded(t, first, rwlock.ErrLost)
		wantEnded(t, second, rwlock.ErrLost)
	})
}

func TestL1RevokeDoesNotAdmitAnybodyBesideAHolderThatCannotBeTold(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: 2 * shortLease}, func(t *testing.T, s *site.Site) {
		holder, rival := join(s), join(s)
		lease := take(t, holder.Lock)
		holder.Pause()
		revoked := revoke(t, rival)
		if len(revoked) != 1 {
			t.Fatalf("revoked %+v, want the holder", revoked)
		}
		release(t, take(t, after(lease, rival.Lock)))
	})
}
