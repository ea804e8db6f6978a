package rwlock

import (
	"context"
	"slices"

	"github.com/quorate/quorate/internal/lock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// maxRevokeCalls is how many are in flight at once, so that a node answers each in time.
const maxRevokeCalls = 16

// Revoke ends the leases of the lock's present holders, and returns them. The
// nodes tell each holder, whose lease then ends with [ErrLost], and stop renewing
// it. Nobody enters until the holder has unlocked, or its lease has run out.
// Leases that share a grant, as a group's readers do, all end, and are returned as one.
//
// With a node out of reach, the others may not show which of several rivals holds
// the lock. Revoke then acts on them all, and may return them all. Those that were
// only waiting keep their place.
func (m *RWLock) Revoke(ctx context.Context) ([]Claim, error) {
	snapshot, err := m.revokeHolders(ctx, awaitAllNodes)
	if err != nil {
		return nil, err
	}
	claims := m.claims(snapshot.PlausibleHolders())
	for i := range claims {
		claims[i].Revoked = true
	}
	return claims, nil
}

// revokeHolders revokes whoever may hold the lock by a snapshot, and returns that.
func (m *RWLock) revokeHolders(ctx context.Context, enough func(quorum.Quorum[queue.Page]) bool) (lock.Snapshot, error) {
	snapshot, err := m.snapshot(ctx, enough)
	if err != nil {
		return nil, err
	}
	pages := slices.Collect(slices.Chunk(snapshot.PossibleHolders().Keys(), queue.MaxRevocations))
	revokePage := func(keys []string) (script.None, error) { return script.None{}, m.revoke(ctx, keys) }
	for together := range slices.Chunk(pages, maxRevokeCalls) {
		for _, err := range quorum.Each(together, revokePage) {
			if err != nil {
				return nil, err
			}
		}
	}
	return snapshot, nil
}

// revoke returns once a majority refuses the entries of the given keys until their leases
// have run out. Every renewal would need one of those nodes.
//
// A holder can renew until the last of them has been told, so the first one's tombstones
// must outlast a lease by as long as that may take. AskMajority gives up sooner than that.
func (m *RWLock) revoke(ctx context.Context, keys []string) error {
	began := m.group.Clock.Now()
	fanOut := quorum.FanOut[script.None]{Call: queue.Revoke(m.name, keys, m.group.Lease)}
	// Rule: revocation/majority-refuses
	if _, err := quorum.AskMajority(ctx, m.group, quorum.Locks, fanOut, nil); err != nil {
		return m.explain(ctx, err, began)
	}
	return nil
}
