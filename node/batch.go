package node

import (
	"context"
	"errors"
	"slices"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/membership"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/transport"
)

// maxTransientErrors is how many batches in a row may be repeated without a back-off.
const maxTransientErrors = 8

// A batch is one run of the script.
type batch struct {
	// What is sent.
	priority []*quorum.Request
	normal   []*quorum.Request
	hasProbe bool

	// What has come of it.
	reply     script.Reply
	err       error
	transient bool              // err is worth another try at once, and the node is not down for it
	before    *quorum.NodeState // the node's state after the batch before it
	after     *quorum.NodeState
}

func (n *nodeActor) takePriority(p *pipeline) []*quorum.Request {
	if refusesPriority(p.before) && !p.retryDue {
		return nil
	}
	taken := n.priority
	n.priority = n.priority[:0] // nothing is added while a pipeline is in flight
	if !p.before.Foreign {
		return taken
	}
	for _, request := range taken {
		n.failUnsent(request, p.before.Excluded)
	}
	return nil
}

// takeNormal fills b from the backlog, and drops what nobody wants any more.
func (n *nodeActor) takeNormal(b *batch, state *quorum.NodeState) {
	weight := 0
	for i, request := range n.backlog {
		withdrawn := request.Withdrawn != nil && request.Withdrawn.Load()
		fits := weight+request.Call.Weight <= script.MaxWeight || len(b.normal) == 0
		switch {
		case withdrawn:
			n.failUnsent(request, context.Canceled)
		case state.Foreign && !request.Probe:
			n.failUnsent(request, state.Excluded)
		case fits:
			weight += request.Call.Weight
			b.normal = append(b.normal, request)
			b.hasProbe = b.hasProbe || request.Probe
		default:
			n.backlog = slices.Delete(n.backlog, 0, i)
			return
		}
	}
	n.backlog = slices.Delete(n.backlog, 0, len(n.backlog))
}

// appendCalls appends those of the batch's requests.
func (b *batch) appendCalls(calls []script.Call) []script.Call {
	for _, request := range b.priority {
		calls = append(calls, request.Call)
	}
	for _, request := range b.normal {
		calls = append(calls, request.Call)
	}
	return calls
}

// takeReply notes what has come of a batch, and has the membership observe it.
func (n *nodeActor) takeReply(p *pipeline, b *batch, reply script.Reply, err error) {
	if n.group.lifetime.Err() != nil {
		err = ErrClosed
	}
	if err == nil {
		err = priorityFailure(reply.Results[:len(b.priority)])
	}
	b.reply = reply
	b.err = n.atPrimary(n.group.loginAsOutage(err))
	if b.err == nil {
		n.failures = 0
	} else {
		n.failures++
		b.transient = n.isTransient(b)
	}

	b.after = b.before
	if b.concernsMembership() {
		b.after = n.observe(p, b)
	}
}

// priorityFailure returns an error that is the node's, and not just one call's. The node
// is then down, so that the coordinator's next attempts are paced.
func priorityFailure(results []script.Result) error {
	for _, result := range results {
		err := result.Err()
		if err != nil && !errors.Is(err, script.ErrFull) {
			return err
		}
	}
	return nil
}

// isTransient reports whether a batch that has failed is worth repeating at once.
func (n *nodeActor) isTransient(b *batch) bool {
	switch {
	case n.failures > maxTransientErrors:
		return false
	case errors.Is(b.err, script.ErrMarkerChanged), errors.Is(b.err, script.ErrLate):
		return true
	case errors.Is(b.err, script.ErrRefused), errors.Is(b.err, ErrClosed):
		return false
	case transport.IsTimeout(b.err), errs.Permanent(b.err):
		return false
	}
	// The first broken connection may merely have been closed while it was idle. And the
	// next batch goes alone, which ends whatever only a pipeline meets, such as ErrEarly.
	return n.failures == 1 && b.before.Down == nil
}

// concernsMembership is false for the usual batch, which a node in service has simply run.
func (b *batch) concernsMembership() bool {
	if b.err != nil {
		return !errors.Is(b.err, ErrClosed)
	}
	showsChange := b.reply.Marker != nil || b.reply.Full
	mayHaveRecovered := b.before.OutOfService() != nil
	return b.hasProbe || showsChange || mayHaveRecovered
}

// observe tells the membership what a batch has shown, and returns the node's new state.
func (n *nodeActor) observe(p *pipeline, b *batch) *quorum.NodeState {
	o := membership.Observation{
		Node:   n.index,
		Marker: b.before.Marker,
		Now:    b.reply.Now,
		SentAt: p.sentAt,
		Took:   p.took,
		Down:   b.err,
		Full:   b.reply.Full,
	}
	if b.transient {
		o.Down = b.before.Down
	}
	if b.err != nil {
		o.Full = b.before.Full // the node has not said
	}
	if b.reply.Marker != nil {
		o.Marker = *b.reply.Marker
	} else if b.err != nil {
		o.Now = 0 // nor that the marker still stands
	}
	_, wasReplica := errors.AsType[*script.ReplicaError](b.before.Down)
	if wasReplica && o.Down == nil {
		n.subscriber.resubscribe() // the subscription may still be on the old primary
	}
	return n.group.membership.Observe(o)
}

// deliver answers the requests of a batch, apart from those that it returns to be sent again.
func (n *nodeActor) deliver(b *batch) (again []*quorum.Request) {
	response := quorum.Response{Node: n.index, Vote: quorum.Vote{State: b.after}, Now: b.reply.Now}
	if b.err != nil {
		return n.deliverError(b, response)
	}
	for i, request := range b.priority {
		own := response
		own.Result = b.reply.Results[i]
		own.Err = own.Result.Err()
		own.NoEffect = own.Err != nil // a full node has run none of it
		request.Deliver(own)
	}
	for i, request := range b.normal {
		response.Result = b.reply.Results[len(b.priority)+i]
		call, needsKeys := request.Call.WithMissingKeys(response.Result)
		if needsKeys {
			request.Call = call
			again = append(again, request)
		} else {
			request.Deliver(response)
		}
	}
	n.coalescer.Answered(len(b.normal) - len(again))
	return again
}

func (n *nodeActor) deliverError(b *batch, response quorum.Response) (again []*quorum.Request) {
	response.Err = b.err
	response.NoEffect = errors.Is(b.err, script.ErrRefused)
	if b.transient {
		response.Err = quorum.ErrAgain
	}
	for _, request := range b.priority {
		request.Deliver(response)
	}
	if b.transient {
		return b.normal
	}
	for _, request := range b.normal {
		request.Deliver(response)
	}
	n.coalescer.Answered(len(b.normal))
	return nil
}
