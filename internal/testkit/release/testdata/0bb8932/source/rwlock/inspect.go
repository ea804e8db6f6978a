package rwlock

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

// An Info is a snapshot of one lock, for people to read. It may be out of date
// by the time it is returned.
type Info struct {
	Name    string
	Holders []Claim
	// Waiters are in the order of the queue. Of each group, the nodes know only
	// the waiters up to its oldest writer.
	Waiters []Claim
}

// A Claim is one holder or waiter.
type Claim struct {
	Identity string        // from its group's Config
	Write    bool          // otherwise it reads
	Age      time.Duration // since it asked for the lock
	Revoked  bool          // it has been told to let go, and has not yet
}

// Inspect returns who holds the lock and who waits for it.
func (m *RWLock) Inspect(ctx context.Context) (Info, error) {
	holders, waiters, err := m.entries(ctx)
	return Info{m.name, m.claims(holders), m.claims(waiters)}, err
}

// List yields, sorted by name, the locks of g's namespace that somebody holds or
// waits for. It reads them a page at a time, and stops after any error but
// that of a single damaged name.
func List(ctx context.Context, g *node.Group) iter.Seq2[Info, error] {
	return link.List(ctx, link.Of(g), link.Locks, store.Locks, func(name string) (*Info, error) {
		info, err := New(g, name).Inspect(ctx)
		if len(info.Holders)+len(info.Waiters) == 0 {
			return nil, err
		}
		return &info, err
	})
}

// Revoke ends the leases of the lock's present holders, and returns them. The
// nodes tell each holder, whose lease then ends with [ErrLost], and stop renewing
// it. Nobody enters until the holder has unlocked, or its lease has run out.
func (m *RWLock) Revoke(ctx context.Context) ([]Claim, error) {
	holders, _, err := m.entries(ctx)
	if err != nil {
		return nil, err
	}
	for page := range slices.Chunk(holders, store.PageSize) {
		var keys []string
		for i := range page {
			keys, page[i].Revoked = append(keys, page[i].Key), true
		}
		if _, err := askAll(ctx, m, store.Revoke(m.name, keys)); err != nil {
			return nil, err
		}
	}
	return m.claims(holders), nil
}

// askAll needs a majority, and waits a moment for the rest.
func askAll[R any](ctx context.Context, m *RWLock, op store.Op[R]) ([]link.Reply[R], error) {
	if m.err != nil {
		return nil, m.err
	}
	began := m.group.Clock.Now()
	poll := link.Poll[R]{Op: op, Moment: 50 * time.Millisecond}
	q, err := link.Majority(ctx, m.group, link.Locks, poll, func(link.Quorum[R]) bool { return false })
	if err != nil && ctx.Err() != nil {
		err = m.group.Blame(ctx, link.Locks, began)
	}
	if err != nil {
		return nil, wrap(m.name, err)
	}
	return q.Replies, nil
}

// entries merges the nodes' queues. An entry holds the lock if its grants, with
// those that the silent nodes may have given, make a majority.
func (m *RWLock) entries(ctx context.Context) (holders, waiters []store.Entry, err error) {
	replies, err := askAll(ctx, m, store.Inspect(m.name))
	if err != nil {
		return nil, nil, err
	}
	merged, grants := map[string]store.Entry{}, map[string]int{}
	for _, r := range replies {
		for _, e := range r.Value {
			if e.Granted {
				grants[e.Key]++
			}
			if known, ok := merged[e.Key]; !ok || e.Granted && !known.Revoked {
				merged[e.Key] = e
			}
		}
	}
	for _, e := range slices.SortedFunc(maps.Values(merged), func(a, b store.Entry) int { return cmp.Compare(a.Key, b.Key) }) {
		if quorum.Lost(len(m.group.Nodes), len(replies)-grants[e.Key]) {
			waiters = append(waiters, e)
		} else {
			holders = append(holders, e)
		}
	}
	return holders, waiters, nil
}

func (m *RWLock) claims(entries []store.Entry) (claims []Claim) {
	var now clock.NodeTime
	if len(entries) > 0 {
		now = m.group.NodeTime(m.group.Clock.Now())
	}
	for _, e := range entries {
		claims = append(claims, Claim{e.Identity, e.Mode == store.Write, max(0, now.Sub(e.Ticket)), e.Revoked})
	}
	return claims
}
