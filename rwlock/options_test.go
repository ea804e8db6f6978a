package rwlock_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/rwlock"
)

func TestBadArgumentsAreNamedByEveryCall(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, time.Minute)
	p := s.party()
	for name, c := range map[string]struct {
		m       *rwlock.RWLock
		mention string
	}{
		"no group":             {rwlock.New(nil, lockName), "group"},
		"empty name":           {rwlock.New(p.group, ""), "name"},
		"oversized name":       {rwlock.New(p.group, strings.Repeat("n", 1025)), "name"},
		"long write lease":     {p.with(rwlock.WithWriteLease(time.Minute + time.Second)), "WithWriteLease"},
		"long read lease":      {p.with(rwlock.WithReadLease(time.Hour)), "WithReadLease"},
		"short write lease":    {p.with(rwlock.WithWriteLease(time.Millisecond)), "WithWriteLease"},
		"negative read lease":  {p.with(rwlock.WithReadLease(-time.Second)), "WithReadLease"},
		"negative holding cap": {p.with(rwlock.WithMaxHold(-time.Second)), "WithMaxHold"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, acquire := range []acquirer{c.m.Lock, c.m.RLock, c.m.TryLock, c.m.TryRLock} {
				wantMention(t, refused(patient(t), t, acquire), c.mention)
			}
			wantMention(t, c.m.Do(patient(t), func(context.Context) error { return nil }), c.mention)
			_, err := c.m.Inspect(patient(t))
			wantMention(t, err, c.mention)
			_, err = c.m.Revoke(patient(t))
			wantMention(t, err, c.mention)
		})
	}
	release(t, take(t, rwlock.New(p.group, strings.Repeat("n", 1024), rwlock.WithWriteLease(time.Minute)).Lock))
}

func TestL2MaxHoldEndsTheLeaseAndReleasesIt(t *testing.T) {
	t.Parallel()
	const maxHold = time.Second
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		holder, rival := s.party(), s.party()
		asked := time.Now()
		lease := take(t, holder.with(rwlock.WithMaxHold(maxHold)).Lock)
		if left := time.Until(lease.Deadline()); left > maxHold {
			t.Errorf("the deadline is %v away, beyond the longest hold", left)
		}
		successor := take(t, after(lease, rival.Lock))
		if held := time.Since(asked); held < maxHold {
			t.Errorf("the lease ended after %v", held)
		}
		wantEnded(t, lease, rwlock.ErrLost)
		wantErr(t, lease.Unlock(patient(t)), rwlock.ErrLost)
		release(t, successor)
	})
}

func TestL2MaxHoldCountsFromEntryAndSpansRenewals(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, shortLease)
	first, p := s.party(), s.party()
	const maxHold = shortLease + time.Second
	earlier := take(t, first.Lock)
	w := begin(t, p.with(rwlock.WithMaxHold(maxHold)).RLock)
	time.Sleep(time.Second)
	freed := time.Now()
	release(t, earlier)
	wantEnded(t, w.entered(), rwlock.ErrLost)
	if held := time.Since(freed); held < maxHold {
		t.Errorf("the lease ended after %v, want %v", held, maxHold)
	}
	s.awaitEntries(0)
}

func TestL8NestedLeasesHoldUntilAllAreUnlocked(t *testing.T) {
	t.Parallel()
	for name, order := range map[string][]int{"innermost first": {2, 1, 0}, "outermost first": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 3, longLease)
			m, rival := s.party().with(rwlock.Reentrant()), s.party()
			outer := take(t, m.Lock)
			middle := take(t, under(outer.Context(), m.TryLock))
			leases := []*rwlock.Lease{outer, middle, take(t, under(middle.Context(), m.Lock))}
			s.awaitEntries(1)
			if a, b := token(t, outer), token(t, middle); a != b {
				t.Errorf("nested leases have the tokens %d and %d", a, b)
			}
			for _, i := range order {
				wantBusy(t, rival.TryRLock, m.TryLock)
				must(t, leases[i].Err())
				must(t, leases[i].Context().Err())
				release(t, leases[i])
				wantEnded(t, leases[i], rwlock.ErrReleased)
				wantErr(t, leases[i].Unlock(patient(t)), rwlock.ErrReleased)
			}
			release(t, take(t, rival.TryLock))
		})
	}
}

func TestL8NestedReadPassesAWaitingWriterButANestedWriteIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	m := s.party().with(rwlock.Reentrant())
	outer := take(t, m.RLock)
	writer := begin(t, s.party().Lock)
	s.awaitEntries(2)
	must(t, m.RDo(outer.Context(), func(ctx context.Context) error {
		wantErr(t, refused(ctx, t, under(ctx, m.Lock)), rwlock.ErrAlreadyHeld)
		wantErr(t, refused(ctx, t, m.TryLock), rwlock.ErrAlreadyHeld)
		return nil
	}))
	stillWaiting(t, writer)
	release(t, outer)
	release(t, writer.entered())
}

func TestL1NestIsAWriteLockWhileAnyOfItsLeasesWrites(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	m, rival := s.party().with(rwlock.Reentrant()), s.party()
	outer := take(t, m.Lock)
	writer, reader := take(t, under(outer.Context(), m.Lock)), take(t, under(outer.Context(), m.RLock))
	must(t, outer.Downgrade(patient(t)))
	wantBusy(t, rival.TryRLock)
	release(t, writer)
	release(t, take(t, rival.RLock))

	s.awaitEntries(1)
	take(t, upgrade(reader))
	wantBusy(t, rival.TryRLock)
	release(t, reader)
	release(t, take(t, rival.RLock))
	wantBusy(t, rival.TryLock)
	release(t, outer)
}

func TestL2NestedLeasesAreLostTogether(t *testing.T) {
	t.Parallel()
	p := newSite(t, 3, shortLease).party()
	m := p.with(rwlock.Reentrant())
	outer := take(t, m.Lock)
	inner := take(t, under(outer.Context(), m.RLock))
	p.vanish()
	for _, lease := range []*rwlock.Lease{inner, outer} {
		wantEnded(t, lease, rwlock.ErrLost)
		wantErr(t, lease.Unlock(patient(t)), rwlock.ErrLost)
	}
}
