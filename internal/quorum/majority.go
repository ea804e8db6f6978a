package quorum

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/errs"
)

// minGrace is the least time that AskMajority waits for better replies.
const minGrace = 2 * time.Millisecond

// A Quorum is a set of replies that may be acted on.
type Quorum[R any] struct {
	Replies []Reply[R]
	Need    int // any this many of them may be acted on as well
}

// Agreeing returns the replies that satisfy ok, or nil if they are too few.
func (q Quorum[R]) Agreeing(ok func(R) bool) []Reply[R] {
	agreeing := Count(q.Replies, func(r *Reply[R]) bool { return ok(r.Value) })
	switch {
	case agreeing < q.Need:
		return nil
	case agreeing == len(q.Replies):
		return q.Replies
	}
	return slices.DeleteFunc(slices.Clone(q.Replies), func(r Reply[R]) bool { return !ok(r.Value) })
}

// AskMajority sends the calls to all nodes, once, and returns the replies of a majority
// that counts. For latches, those of all nodes will do too, in quarantine or not. If good
// is set and the first majority fails it, the other nodes get a grace period.
func AskMajority[R any](
	ctx context.Context, g *Group, p Primitive, f FanOut[R], good func(Quorum[R]) bool,
) (Quorum[R], error) {
	f.Timeout = min(Timeout, g.Lease*9/10)
	f.Grace = max(f.Grace, minGrace)
	f.Decide = func(replies []Reply[R]) Decision {
		q, possible := findQuorum(g, p, replies)
		switch {
		case !possible && mayYetProveDamaged(len(g.Nodes), replies):
			return NeedMore
		case !possible:
			return Impossible
		case q.Need == 0:
			return NeedMore
		case good == nil || good(q):
			return Enough
		}
		return WaitGracePeriod
	}
	began := g.Clock.Now()
	replies, err := Gather(ctx, g, f)
	if err != nil {
		return Quorum[R]{}, err
	}

	q, possible := findQuorum(g, p, replies)
	elapsed := g.Clock.Now().Sub(began)
	// An older reply could be from a node that has since lost its data, and is out of quarantine again.
	// Rule: quorum/reply-counts-for-a-lease
	inTime := elapsed < g.Lease*98/100
	if q.Need > 0 && inTime {
		return q, nil
	}

	causes := make([]error, len(g.Nodes))
	for i, n := range g.Nodes {
		causes[i] = n.State().Unavailable(p)
		if causes[i] == nil && possible {
			causes[i] = n.NoReply(elapsed)
		}
	}
	if q.Need == 0 { // otherwise the quorum came too late, and silence is the cause
		for i := range replies {
			causes[replies[i].Node] = replies[i].rejection(g, p)
		}
	}
	return Quorum[R]{}, g.Failure(causes)
}

// findQuorum returns the quorum among replies, if any, and whether there can be one.
func findQuorum[R any](g *Group, p Primitive, replies []Reply[R]) (q Quorum[R], possible bool) {
	n := len(g.Nodes)
	rejected := Count(replies, func(r *Reply[R]) bool { return r.rejection(g, p) != nil })
	counted := replies
	if rejected > 0 {
		counted = slices.DeleteFunc(slices.Clone(replies), func(r Reply[R]) bool { return r.rejection(g, p) != nil })
	}
	if len(counted) >= Majority(n) {
		return Quorum[R]{Replies: counted, Need: Majority(n)}, true
	}

	failed := Count(replies, func(r *Reply[R]) bool {
		return cmp.Or(r.Err, r.CountsWithAll(g.Nodes[r.Node].State())) != nil
	})
	allNodesMaySuffice := p == Latches && failed == 0
	if allNodesMaySuffice && len(replies) == n {
		return Quorum[R]{Replies: replies, Need: n}, true
	}
	return Quorum[R]{}, allNodesMaySuffice || !MajorityImpossible(n, rejected)
}

// mayYetProveDamaged reports whether the missing replies decide if a failure is one by damage,
// which lasts, or for want of a quorum, which callers wait out.
func mayYetProveDamaged[R any](nodes int, replies []Reply[R]) bool {
	damaged := Count(replies, func(r *Reply[R]) bool { return errors.Is(r.Err, errs.ErrDamaged) })
	if damaged == 0 || MajorityImpossible(nodes, damaged) {
		return false
	}
	missing := nodes - len(replies)
	return MajorityImpossible(nodes, damaged+missing)
}

// rejection returns why the reply is no part of a majority, or nil.
func (r *Reply[R]) rejection(g *Group, p Primitive) error {
	return cmp.Or(r.Err, r.Counts(p, g.Nodes[r.Node].State()))
}
