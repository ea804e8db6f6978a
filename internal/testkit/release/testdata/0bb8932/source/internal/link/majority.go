package link

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
)

// moment is the least time that Majority lingers for better replies.
const moment = 2 * time.Millisecond

// A Quorum is a set of replies that may be acted on.
type Quorum[R any] struct {
	Replies []Reply[R]
	Need    int // any this many of them may be acted on as well
}

// Agreeing returns the replies that satisfy ok, or nil if they are too few.
func (q Quorum[R]) Agreeing(ok func(R) bool) []Reply[R] {
	switch n := quorum.Count(q.Replies, func(r *Reply[R]) bool { return ok(r.Value) }); {
	case n < q.Need:
		return nil
	case n == len(q.Replies):
		return q.Replies
	}
	return slices.DeleteFunc(slices.Clone(q.Replies), func(r Reply[R]) bool { return !ok(r.Value) })
}

// Majority sends a poll to all nodes, once, and returns the replies of a trusted
// majority. For latches, those of all nodes will do too, trusted or not. If
// good is set and the first majority fails it, Majority lingers for a better one.
func Majority[R any](ctx context.Context, g *Group, use Use, poll Poll[R], good func(Quorum[R]) bool) (Quorum[R], error) {
	n, began := len(g.Nodes), g.Clock.Now()
	poll.Patience, poll.Moment = min(Patience, g.Lease*9/10), max(poll.Moment, moment)
	poll.Judge = func(replies []Reply[R]) Verdict {
		q, possible := count(g, use, replies)
		switch {
		case !possible:
			return Futile
		case q.Need == 0:
			return Short
		case good == nil || good(q):
			return Enough
		}
		return Linger
	}
	replies, err := Gather(ctx, g, poll)
	if err != nil {
		return Quorum[R]{}, err
	}
	q, possible := count(g, use, replies)
	elapsed := g.Clock.Now().Sub(began)
	// An older reply could be from a node that has since lost it, sat out and rejoined.
	if q.Need > 0 && elapsed < g.Lease*98/100 {
		return q, nil
	}
	causes := make([]error, n)
	for i := range causes {
		if causes[i] = Trouble(g.Nodes[i], use); causes[i] == nil && possible {
			causes[i] = Silent(elapsed)
		}
	}
	if q.Need == 0 { // otherwise the quorum came too late, and silence is the cause
		for i := range replies {
			causes[replies[i].Node] = fault(g, use, &replies[i])
		}
	}
	return Quorum[R]{}, g.Failure(causes)
}

// count returns the quorum among replies, if any, and whether there can be one.
func count[R any](g *Group, use Use, replies []Reply[R]) (q Quorum[R], possible bool) {
	n := len(g.Nodes)
	faulty := quorum.Count(replies, func(r *Reply[R]) bool { return fault(g, use, r) != nil })
	if len(replies)-faulty >= quorum.Majority(n) {
		if faulty > 0 {
			replies = slices.DeleteFunc(slices.Clone(replies), func(r Reply[R]) bool { return fault(g, use, &r) != nil })
		}
		return Quorum[R]{replies, quorum.Majority(n)}, true
	}
	allMayDo := use == Latches && quorum.Count(replies, func(r *Reply[R]) bool { return r.Err != nil || retired(g, r) }) == 0
	if allMayDo && len(replies) == n {
		return Quorum[R]{replies, n}, true
	}
	return Quorum[R]{}, allMayDo || !quorum.Lost(n, faulty)
}

func fault[R any](g *Group, use Use, r *Reply[R]) error {
	switch {
	case r.Err != nil:
		return r.Err
	case retired(g, r):
		return ErrRetired
	}
	return r.Standing.Distrust[use]
}

// retired asks anew each time, since the news may come with a later reply.
func retired[R any](g *Group, r *Reply[R]) bool { return g.Nodes[r.Node].RetiredAt() != clock.Never }
