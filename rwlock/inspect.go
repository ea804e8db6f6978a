package rwlock

import (
	"context"
	"iter"
	"time"

	"github.com/quorate/quorate/internal/lock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/scope"
	"github.com/quorate/quorate/node"
)

// An Info is a snapshot of one lock, for people to read. It may be out of date
// by the time it is returned.
type Info struct {
	Name  string
	Scope string // from WithScope
	// Holders has one claim for all the leases that share a grant, as a group's readers do.
	Holders []Claim
	// Waiters are in the order of the queue. The nodes know nothing of those who
	// wait behind another caller of their own group.
	Waiters []Claim
}

// A Claim is one holder or waiter.
type Claim struct {
	Identity string        // from its group's Config
	Write    bool          // otherwise it reads
	Age      time.Duration // since it, or the first lease on its grant, asked for the lock
	Revoked  bool          // it has been told to let go, and has not yet
}

// Inspect returns who holds the lock and who waits for it. It shows one writer or
// some readers as holding. With a node out of reach those may be only the likeliest.
func (m *RWLock) Inspect(ctx context.Context) (Info, error) {
	snapshot, err := m.snapshot(ctx, awaitAllNodes)
	holders, waiters := snapshot.Split()
	info := Info{Holders: m.claims(holders), Waiters: m.claims(waiters)}
	info.Scope, info.Name = scope.Split(m.name)
	return info, err
}

// List yields, by scope and then by name, the locks of g's namespace that somebody
// holds or waits for. It reads them a page at a time, and stops after any error
// but that of a single damaged name.
func List(ctx context.Context, g *node.Group) iter.Seq2[Info, error] {
	return quorum.List(ctx, quorum.GroupOf(g), quorum.Locks, queue.Prefix, func(stored string) (*Info, error) {
		info, err := storedAs(quorum.GroupOf(g), stored).Inspect(ctx)
		if len(info.Holders)+len(info.Waiters) == 0 {
			return nil, err
		}
		return &info, err
	})
}

func (m *RWLock) claims(entries lock.Snapshot) (claims []Claim) {
	if len(entries) == 0 {
		return nil
	}
	now := m.group.NodeTime(m.group.Clock.Now())
	for _, e := range entries {
		age := max(0, now.Sub(e.Ticket))
		claims = append(claims, Claim{Identity: e.Identity, Write: e.Mode == queue.Write, Age: age, Revoked: e.Revoked})
	}
	return claims
}
