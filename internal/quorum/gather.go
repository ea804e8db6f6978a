package quorum

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// A Reply is one node's Response, with its type.
type Reply[R any] struct {
	Node int
	Vote
	Now   clock.NodeTime
	Value R
	Err   error
}

// A Decision says whether the replies so far will do.
type Decision int

// The decisions.
const (
	NeedMore        Decision = iota
	WaitGracePeriod          // they would do, but give the nodes that seem well a grace period
	Enough                   // return them
	Impossible               // no further reply could help
)

// A FanOut is one call to several nodes.
type FanOut[R any] struct {
	Call    script.TypedCall[R]
	PerNode map[int]script.TypedCall[R] // for nodes that get a call of their own
	Only    []int                       // the nodes to ask; nil means all
	Decide  func([]Reply[R]) Decision   // nil waits for every reply
	Timeout time.Duration               // zero means the package's
	// Grace is the shortest grace period. It is twice the time so far, if that is more.
	Grace time.Duration
	Probe bool // as in a Request
}

// Gather sends the calls and returns the replies, failures included, in the
// order in which they came. A node that is missing did not answer in time.
//
// If ctx ends first or the decision is Impossible, requests not yet sent are dropped. Once
// Gather has enough they are no longer tied to ctx, so that slower nodes still get them.
func Gather[R any](ctx context.Context, g *Group, f FanOut[R]) ([]Reply[R], error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	withdrawn := new(atomic.Bool)
	began := g.Clock.Now()
	asked := f.nodes(g)
	responses := f.post(g, asked, withdrawn)

	timeout := cmp.Or(f.Timeout, Timeout)
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	inGrace := false

	replies := make([]Reply[R], 0, len(asked))
	for len(replies) < len(asked) {
		select {
		case <-ctx.Done():
			withdrawn.Store(true)
			return nil, ctx.Err()
		case <-timer.C:
			withdrawn.Store(!inGrace)
			return replies, nil
		case response := <-responses:
			if errors.Is(response.Err, errs.ErrClosed) {
				return nil, response.Err
			}
			replies = append(replies, f.decode(response))
		}

		switch f.decide(replies) {
		case NeedMore:
		case Impossible:
			withdrawn.Store(true)
			return replies, nil
		case Enough:
			return replies, nil
		case WaitGracePeriod:
			elapsed := g.Clock.Now().Sub(began)
			grace := max(2*elapsed, f.Grace)
			if !anyWorthWaitingFor(g, asked, replies, began.Add(-grace)) {
				return replies, nil
			}
			if !inGrace {
				inGrace = true
				timer.Reset(min(grace, timeout-elapsed))
			}
		}
	}
	return replies, nil
}

func (f *FanOut[R]) nodes(g *Group) []int {
	if f.Only != nil {
		return f.Only
	}
	all := make([]int, len(g.Nodes))
	for i := range all {
		all[i] = i
	}
	return all
}

func (f *FanOut[R]) callFor(node int) script.TypedCall[R] {
	if call, ok := f.PerNode[node]; ok {
		return call
	}
	return f.Call
}

func (f *FanOut[R]) post(g *Group, nodes []int, withdrawn *atomic.Bool) <-chan Response {
	responses := make(chan Response, len(nodes)) // a slot each, so that no node waits for us
	deliver := func(response Response) { responses <- response }
	requests := make([]Request, len(nodes))
	for i, node := range nodes {
		requests[i] = Request{Call: f.callFor(node).Call, Probe: f.Probe, Withdrawn: withdrawn, Deliver: deliver}
		if err := g.Nodes[node].Post(&requests[i]); err != nil {
			deliver(Response{Node: node, Vote: Vote{State: g.Nodes[node].State()}, Err: err})
		}
	}
	return responses
}

func (f *FanOut[R]) decode(response Response) Reply[R] {
	reply := Reply[R]{Node: response.Node, Vote: response.Vote, Now: response.Now, Err: response.Err}
	if reply.Err == nil {
		reply.Value, reply.Err = f.callFor(response.Node).Decode(response.Result)
	}
	return reply
}

func (f *FanOut[R]) decide(replies []Reply[R]) Decision {
	if f.Decide == nil {
		return NeedMore
	}
	return f.Decide(replies)
}

// anyWorthWaitingFor reports whether some node that has yet to reply is neither down,
// nor stuck in a batch that was sent by stuckAt.
func anyWorthWaitingFor[R any](g *Group, asked []int, replies []Reply[R], stuckAt clock.Time) bool {
	return slices.ContainsFunc(asked, func(node int) bool {
		replied := Count(replies, func(r *Reply[R]) bool { return r.Node == node }) > 0
		busySince := g.Nodes[node].BusySince()
		stuck := busySince != 0 && busySince <= stuckAt
		return !replied && !stuck && g.Nodes[node].State().Down == nil
	})
}

// AskNode asks one node, whether its reply counts or not.
func AskNode[R any](ctx context.Context, g *Group, node int, call script.TypedCall[R]) (Reply[R], error) {
	replies, err := Gather(ctx, g, FanOut[R]{Call: call, Only: []int{node}})
	switch {
	case err != nil:
		return Reply[R]{}, err
	case len(replies) == 0:
		return Reply[R]{}, g.Nodes[node].NoReply(Timeout)
	}
	return replies[0], replies[0].Err
}
