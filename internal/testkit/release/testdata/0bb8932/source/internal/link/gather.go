package link

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A Reply is one node's typed answer.
type Reply[R any] struct {
	Node     int
	Value    R
	Err      error
	Standing *Standing
	Now      clock.NodeTime
}

// A Verdict says whether the replies so far will do.
type Verdict int

// The verdicts.
const (
	Short  Verdict = iota // wait for more
	Linger                // they would do, but wait a moment for the nodes that seem well
	Enough
	Futile // no further reply could help
)

// A Poll is one request to several nodes.
type Poll[R any] struct {
	Op       store.Op[R]
	Instead  map[int]store.Op[R]      // for nodes that get a request of their own
	Only     []int                    // the nodes to ask; nil means all
	Judge    func([]Reply[R]) Verdict // nil waits for every reply
	Patience time.Duration            // zero means the package's
	Moment   time.Duration            // the least time to Linger
}

// Gather sends the poll and returns the replies, failures included, in the
// order in which they came. A node that is missing did not answer in time.
//
// If ctx ends first or the poll is futile, requests not yet sent are dropped. Once
// Gather has enough they are no longer tied to ctx, so that slower nodes still get them.
func Gather[R any](ctx context.Context, g *Group, poll Poll[R]) ([]Reply[R], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	withdrawn := new(atomic.Bool)
	began := g.Clock.Now()
	answers, asked := poll.post(g, withdrawn)
	replies := make([]Reply[R], 0, len(asked))
	if poll.Patience == 0 {
		poll.Patience = Patience
	}
	timer := time.NewTimer(poll.Patience)
	defer timer.Stop()
	for lingering := false; len(replies) < len(asked); {
		select {
		case <-ctx.Done():
			withdrawn.Store(true)
			return nil, ctx.Err()
		case <-timer.C:
			withdrawn.Store(!lingering)
			return replies, nil
		case answer := <-answers:
			if errors.Is(answer.Err, quorum.ErrClosed) {
				return nil, answer.Err
			}
			replies = append(replies, poll.decode(answer))
		}
		if poll.Judge == nil {
			continue
		}
		switch poll.Judge(replies) {
		case Futile:
			withdrawn.Store(true)
			return replies, nil
		case Enough:
			return replies, nil
		case Linger:
			moment := max(2*g.Clock.Now().Sub(began), poll.Moment)
			if !slices.ContainsFunc(asked, func(i int) bool { return !answered(replies, i) && seemsWell(g.Nodes[i], began.Add(-moment)) }) {
				return replies, nil
			}
			if !lingering {
				lingering = true
				timer.Reset(min(moment, poll.Patience-g.Clock.Now().Sub(began)))
			}
		case Short:
		}
	}
	return replies, nil
}

func (p *Poll[R]) op(node int) store.Op[R] {
	if op, ok := p.Instead[node]; ok {
		return op
	}
	return p.Op
}

func (p *Poll[R]) post(g *Group, withdrawn *atomic.Bool) (_ <-chan Answer, asked []int) {
	if asked = p.Only; asked == nil {
		asked = make([]int, len(g.Nodes))
		for i := range asked {
			asked[i] = i
		}
	}
	answers := make(chan Answer, len(asked)) // a slot each, so that no node waits for us
	deliver := func(answer Answer) { answers <- answer }
	requests := make([]Request, len(asked))
	for i, node := range asked {
		requests[i] = Request{Call: p.op(node).Call, Withdrawn: withdrawn, Deliver: deliver}
		if err := g.Nodes[node].Post(&requests[i]); err != nil {
			deliver(Answer{Node: node, Standing: g.Nodes[node].Standing(), Err: err})
		}
	}
	return answers, asked
}

func (p *Poll[R]) decode(answer Answer) Reply[R] {
	reply := Reply[R]{Node: answer.Node, Err: answer.Err, Standing: answer.Standing, Now: answer.Now}
	if reply.Err == nil {
		reply.Value, reply.Err = p.op(answer.Node).Decode(answer.Result)
	}
	return reply
}

func answered[R any](replies []Reply[R], node int) bool {
	return quorum.Count(replies, func(r *Reply[R]) bool { return r.Node == node }) > 0
}

func seemsWell(n Node, stuckBefore clock.Time) bool {
	since := n.BusySince()
	return n.Standing().Down == nil && (since == 0 || since > stuckBefore)
}

// One asks one node, whether it is trusted or not.
func One[R any](ctx context.Context, g *Group, node int, op store.Op[R]) (Reply[R], error) {
	replies, err := Gather(ctx, g, Poll[R]{Op: op, Only: []int{node}})
	switch {
	case err != nil:
		return Reply[R]{}, err
	case len(replies) == 0:
		return Reply[R]{}, Silent(Patience)
	}
	return replies[0], replies[0].Err
}
