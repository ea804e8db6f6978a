package lock

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// A Snapshot is one lock's queue, as merged from a majority of the nodes. It is sorted by key.
type Snapshot []*MergedEntry

// A MergedEntry is what the nodes that have answered say about one entry.
type MergedEntry struct {
	queue.Entry               // from the node with its latest grant, if it has any
	left        time.Duration // until its last grant runs out

	grants      int
	writeGrants int
	entered     int // nodes that it has told that it holds the lock

	// mayHold is whether its grants, with those that the silent nodes may have
	// given, make a majority. That can be so for several rivals at once.
	mayHold bool
}

// Merge returns the snapshot for the replies of a majority of the given number of nodes.
// Each reply has an entry once at most, and its tombstone likewise.
func Merge(nodes int, replies []quorum.Reply[[]queue.Entry]) Snapshot {
	byKey := map[string]*MergedEntry{}
	revoked := map[string]bool{}
	for _, reply := range replies {
		for _, e := range reply.Value {
			if e.Revoked {
				revoked[e.Key] = true
				continue
			}
			if byKey[e.Key] == nil {
				byKey[e.Key] = &MergedEntry{Entry: e}
			}
			byKey[e.Key].add(e, reply.Now)
		}
	}
	for _, m := range byKey {
		m.Revoked = revoked[m.Key]
		m.mayHold = !quorum.MajorityImpossible(nodes, len(replies)-m.grants)
		if m.mayHold && quorum.MajorityImpossible(nodes, len(replies)-m.writeGrants) {
			m.Mode = queue.Read // only a minority has let it upgrade
		}
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *MergedEntry) int { return cmp.Compare(a.Key, b.Key) })
}

func (m *MergedEntry) add(e queue.Entry, now clock.NodeTime) {
	if e.Holding {
		m.entered++
	}
	if !e.Granted {
		return
	}
	if m.grants == 0 || e.SentAt > m.SentAt {
		m.Entry = e
	}
	m.left = max(m.left, e.Expiry.Sub(now))
	m.grants++
	if e.Mode == queue.Write {
		m.writeGrants++
	}
}

func (s Snapshot) filter(keep func(*MergedEntry) bool) Snapshot {
	return slices.DeleteFunc(slices.Clone(s), func(m *MergedEntry) bool { return !keep(m) })
}

// PossibleHolders returns the entries that may hold the lock.
func (s Snapshot) PossibleHolders() Snapshot {
	return s.filter(func(m *MergedEntry) bool { return m.mayHold })
}

// likeliestHolder returns the entry with the best evidence of holding the lock, or nil.
func (s Snapshot) likeliestHolder() *MergedEntry {
	candidates := s.PossibleHolders()
	if len(candidates) == 0 {
		return nil
	}
	return slices.MaxFunc(candidates, func(a, b *MergedEntry) int {
		return cmp.Or(cmp.Compare(a.entered, b.entered), cmp.Compare(a.grants, b.grants), cmp.Compare(a.left, b.left))
	})
}

// holdsWith reports whether m may hold the lock if holder does.
func (m *MergedEntry) holdsWith(holder *MergedEntry) bool {
	if !m.mayHold {
		return false
	}
	// Rule: inspect/one-writer-at-most
	bothRead := m.Mode == queue.Read && holder.Mode == queue.Read
	return m == holder || bothRead
}

// Split returns the likeliest holders, which are one writer or some readers, and the waiters.
func (s Snapshot) Split() (holders, waiters Snapshot) {
	holder := s.likeliestHolder()
	for _, m := range s {
		switch {
		case m.holdsWith(holder):
			holders = append(holders, m)
		case !m.Revoked: // or it is what remains of a lease that has ended
			waiters = append(waiters, m)
		}
	}
	return holders, waiters
}

// PlausibleHolders returns the likeliest holders, and any rivals that as many nodes take for one.
func (s Snapshot) PlausibleHolders() Snapshot {
	holder := s.likeliestHolder()
	return s.PossibleHolders().filter(func(m *MergedEntry) bool {
		return m.holdsWith(holder) || m.entered == holder.entered
	})
}

// Keys returns those of the entries.
func (s Snapshot) Keys() []string {
	keys := make([]string, len(s))
	for i, m := range s {
		keys[i] = m.Key
	}
	return keys
}
