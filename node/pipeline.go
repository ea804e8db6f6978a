package node

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// A pipeline is the batches of one round trip. The first has the priority requests.
type pipeline struct {
	before   *quorum.NodeState
	sentAt   clock.Time
	retryDue bool // the back-off was over
	batches  []batch
	took     time.Duration
}

// runPipeline makes one round trip, and delivers its replies.
func (n *nodeActor) runPipeline() {
	p := &n.pipeline
	*p = pipeline{before: n.State(), sentAt: n.clock.Now(), batches: p.batches[:0]}
	p.retryDue = p.sentAt >= n.retryAt
	n.fill(p)
	defer clear(p.batches)

	replies, err := n.send(p)
	// Before any reply is delivered, so that none is counted in ignorance of a marker.
	last := n.takeReplies(p, replies, err)

	var again []*quorum.Request
	for i := range p.batches {
		again = append(again, n.deliver(&p.batches[i])...)
	}
	n.backlog = slices.Insert(n.backlog, 0, again...)
	n.pace(p, last)
}

// fill takes the pipeline's requests.
func (n *nodeActor) fill(p *pipeline) {
	p.batches = append(p.batches, batch{})
	// A node that is down gets only an empty batch, or each attempt would leave
	// more requests that may have run and must be undone.
	if p.before.Down != nil {
		return
	}
	p.batches[0].priority = n.takePriority(p)
	n.takeNormal(&p.batches[0], p.before)

	// Rule: pipeline/alone-after-a-failure
	if n.failures > 0 {
		return
	}
	if len(n.backlog) == 0 || !n.conn.CanPipeline() {
		return
	}
	for len(n.backlog) > 0 && len(p.batches) < n.depth {
		var next batch
		n.takeNormal(&next, p.before)
		if len(next.normal) > 0 {
			p.batches = append(p.batches, next)
		}
	}
}

// send makes the round trip, and returns as script.Sender.RunPipeline does.
func (n *nodeActor) send(p *pipeline) ([]script.Reply, error) {
	n.outgoing = slices.Grow(n.outgoing[:0], len(p.batches))[:len(p.batches)]
	for i := range n.outgoing {
		n.seq++
		n.outgoing[i] = script.Batch{
			ExpectedMarker:   p.before.Marker,
			SubstituteReplid: n.substituteReplid,
			Seq:              n.seq,
			Retention:        max(p.before.Marker.Lease, n.group.minRetention),
			Calls:            p.batches[i].appendCalls(n.outgoing[i].Calls[:0]),
		}
	}

	n.busySince.Store(int64(p.sentAt))
	replies, err := n.sender.RunPipeline(n.group.lifetime, n.conn, n.outgoing)
	n.busySince.Store(0)
	for i := range n.outgoing {
		clear(n.outgoing[i].Calls)
	}

	now := n.clock.Now()
	p.took = now.Sub(p.sentAt)
	first := replies[0].Now
	if first != 0 {
		n.offset = n.offset.Refine(p.sentAt, now, first)
		n.clockOffset.Store(int64(n.offset.Zero.Add(n.clock.Jumped())))
	}
	if err == nil && len(replies) > 1 {
		batchTime := replies[len(replies)-1].Now.Sub(first) / time.Duration(len(replies)-1)
		timing := pipelineTiming{batches: len(replies), batchTime: batchTime, took: p.took}
		lease := min(p.before.Marker.Lease, n.group.minRetention) // at most the group's
		n.depth = nextDepth(n.depth, timing, lease)
	}
	return replies, err
}

// takeReplies gives each batch its outcome, and returns the last that has one of its own.
// The batches after one that has failed share its failure.
func (n *nodeActor) takeReplies(p *pipeline, replies []script.Reply, err error) (last *batch) {
	state := p.before
	for i := range p.batches {
		b := &p.batches[i]
		b.before = state
		switch {
		case last != nil && last.err != nil:
			b.err = last.err
			b.transient = last.transient
			b.after = state
			continue
		case i == len(replies)-1:
			n.takeReply(p, b, replies[i], err)
		default:
			n.takeReply(p, b, replies[i], nil)
		}
		state = b.after
		last = b
	}
	return last
}

// pace backs off from a node that is down or refusing, and fails what waits for one that is down.
func (n *nodeActor) pace(p *pipeline, last *batch) {
	wentWell := last.err == nil && p.before.Down == nil
	switch {
	case last.err != nil && !last.transient:
		n.retryAt = n.clock.Now().Add(n.backOff.NextBackOff())
		n.depth = minDepth
		n.failAllUnsent(last.err)
		n.conn.Rediscover(n.group.lifetime)
	case refusesPriority(last.after):
		if p.retryDue {
			n.retryAt = n.clock.Now().Add(n.backOff.NextBackOff())
		}
	case wentWell:
		n.backOff.Reset()
	}
}
