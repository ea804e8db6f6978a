package rwlock_test

import (
	"context"
	"errors"
	"testing"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func upgrade(lease *rwlock.Lease) acquirer {
	return func(ctx context.Context) (*rwlock.Lease, error) {
		if err := lease.TryUpgrade(ctx); err != nil {
			return nil, err
		}
		return lease, nil
	}
}

func TestL2DowngradedLeaseIsRenewedAndAdmitsOnlyReaders(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, shortLease, func(t *testing.T, s *site) {
		holder, rival := s.party(), s.party()
		lease := take(t, holder.Lock)
		must(t, lease.Downgrade(patient(t)))
		throughout(3*shortLease, func() {
			must(t, lease.Err())
			release(t, take(t, rival.TryRLock))
			wantBusy(t, rival.TryLock)
		})
		must(t, lease.Downgrade(patient(t)))
		_, err := lease.Token(patient(t))
		wantMention(t, err, "read lease")
		release(t, lease)
		release(t, take(t, rival.TryLock))
	})
}

func TestL1DowngradeWakesWaitingReadersAndNoWriter(t *testing.T) {
	t.Parallel()
	onEverySize(t, longLease, func(t *testing.T, s *site) {
		holder, b, c := s.party(), s.party(), s.party()
		lease := take(t, holder.Lock)
		local, remote := begin(t, holder.RLock), begin(t, b.RLock)
		s.awaitEntries(3)
		stillWaiting(t, local, remote)
		writer := begin(t, after(lease, c.Lock))
		s.awaitEntries(4)
		must(t, lease.Downgrade(patient(t)))
		release(t, local.entered(), remote.entered())
		stillWaiting(t, writer)
		release(t, lease)
		release(t, writer.entered())
	})
}

func TestL1OnlyReaderUpgradesAheadOfWaiters(t *testing.T) {
	t.Parallel()
	onEverySize(t, longLease, func(t *testing.T, s *site) {
		holder, rival := s.party(), s.party()
		lease := take(t, holder.RLock)
		take(t, upgrade(lease))
		take(t, upgrade(lease))
		wantBusy(t, rival.TryRLock, holder.TryRLock)
		first := token(t, lease)

		must(t, lease.Downgrade(patient(t)))
		release(t, take(t, rival.TryRLock))
		writer := begin(t, after(lease, rival.Lock))
		s.awaitEntries(2)
		take(t, upgrade(lease))
		second := token(t, lease)
		release(t, lease)
		if third := token(t, writer.entered()); first > second || second >= third {
			t.Errorf("the tokens are %d and %d, and then the successor's %d", first, second, third)
		}
	})
}

func TestL1UpgradeBesideAnotherReaderIsErrBusyAndStillReads(t *testing.T) {
	t.Parallel()
	withAddrsAndClients(t, longLease, func(t *testing.T, s *site) {
		holder, rival := s.party(), s.party()
		lease := take(t, holder.RLock)
		for _, p := range []*party{holder, rival} {
			other := take(t, p.RLock)
			wantBusy(t, upgrade(lease))
			must(t, lease.Err())
			release(t, other)
			wantBusy(t, rival.TryLock)
			release(t, take(t, rival.TryRLock))
		}
		s.awaitEntries(1)
		release(t, take(t, upgrade(lease)))
	})
}

func TestL1UpgradeThatOnlyAMinorityGrantsIsUndone(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	holder, other, late := s.party(), s.party(), s.party()
	lease := take(t, holder.RLock)
	other.net.Link(0).Cut()
	take(t, other.RLock)
	s.awaitEntries(1, 0)
	wantBusy(t, upgrade(lease))
	late.net.Link(1).Cut() // so it needs node 0, which saw only one reader
	release(t, take(t, late.RLock), lease)
}

func TestL1TwoReadersNeverBothUpgrade(t *testing.T) {
	s := newSite(t, 3, longLease)
	a, b := s.party(), s.party()
	a.net.Link(0).Cut() // each reader is alone on one node
	b.net.Link(2).Cut()
	for range 3 {
		first, second := take(t, a.RLock), take(t, b.RLock)
		for _, try := range []*waiter{begin(t, upgrade(first)), begin(t, upgrade(second))} {
			if err := try.failed(); !errors.Is(err, node.ErrNoQuorum) {
				wantErr(t, err, rwlock.ErrBusy)
			}
		}
		release(t, first, second)
	}
}

func TestG2UpgradeThatTimesOutGoesBackToReading(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, longLease)
	holder, rival := s.party(), s.party()
	lease := take(t, holder.RLock)
	s.awaitEntries(1)
	wantErr(t, lease.TryUpgrade(cancelled(t)), context.Canceled)
	holder.onEveryLink((*proptest.Link).StallReplies)
	wantErr(t, lease.TryUpgrade(within(t, moment)), context.DeadlineExceeded)
	holder.net.Heal()
	release(t, take(t, rival.RLock))
	wantBusy(t, rival.TryLock)
	release(t, lease)
}
