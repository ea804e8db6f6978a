package register

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

type (
	reply   = link.Reply[*store.Record]
	records = link.Quorum[*store.Record]
)

// merge returns the highest promise and the header that was accepted last. The
// result has lapsed only if every reply has.
func merge(replies []reply) store.Record {
	m := store.Record{Lapsed: true}
	for _, r := range replies {
		if m.Promised.Compare(r.Value.Promised) < 0 {
			m.Promised = r.Value.Promised
		}
		if m.Accepted.Compare(r.Value.Accepted) < 0 {
			m.Accepted, m.Header = r.Value.Accepted, r.Value.Header
		}
		m.Lapsed = m.Lapsed && r.Value.Lapsed
	}
	return m
}

// settled reports whether r has accepted b and promised nothing higher. If a
// majority is settled, every later ballot will see what it holds.
func settled(r *store.Record, b store.Ballot) bool { return r.Accepted == b && r.Promised == b }

// same reports whether two nodes have nothing to learn from each other.
func same(a, b *store.Record) bool {
	bothFloors := a.Promised.Nonce == 0 && b.Promised.Nonce == 0
	if a.Accepted != b.Accepted || a.Lapsed != b.Lapsed || a.Promised != b.Promised && !bothFloors {
		return false
	}
	tag := a.Round.Tag()
	return a.Set(tag).Summary == b.Set(tag).Summary
}

// identical returns a majority whose records are the same, or nil.
func identical(q records) []reply {
	for _, candidate := range q.Replies[:len(q.Replies)-q.Need+1] {
		if alike := q.Agreeing(func(r *store.Record) bool { return r == candidate.Value || same(r, candidate.Value) }); alike != nil {
			return alike
		}
	}
	return nil
}

// foremost returns the need replies that are furthest ahead. Any majority is
// correct, but one with a node that lags would have to copy to it.
func foremost(replies []reply, need int) []reply {
	size := func(r reply) int { return r.Value.Set(r.Value.Round.Tag()).Size }
	return slices.SortedStableFunc(slices.Values(replies), func(a, b reply) int {
		return cmp.Or(b.Value.Accepted.Compare(a.Value.Accepted), cmp.Compare(size(b), size(a)))
	})[:need]
}

// A step is what a change does after it has looked at a majority.
type step int

const (
	finish    step = iota // the majority holds the wanted value
	writeBack             // the value is right, but not all of the majority hold it
	runBallot
	giveWay // somebody else's ballot is under way
)

// decide picks the step. The merged record m would have the header wanted, and
// waitedFor is the promise to which the change has already given way once.
func decide(m *store.Record, wanted *store.Header, agreed bool, waitedFor store.Ballot) step {
	busy := m.Promised != m.Accepted
	switch {
	case m.Accepted == store.Ballot{} && !wanted.Exists():
		return finish
	case busy && m.Promised != waitedFor && m.Promised.Nonce != 0:
		return giveWay
	case busy || *wanted != m.Header:
		return runBallot
	case !agreed:
		return writeBack
	}
	return finish
}
