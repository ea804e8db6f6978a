package latch

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// pollGrace is how long a poll waits for the other nodes, once a majority has replied.
const pollGrace = 50 * time.Millisecond

type pollReply = quorum.Reply[record.Changed]

func (d *driver) startPoll(op *scheduler.Poll) {
	d.loop.Go(func(ctx context.Context) message {
		if op.Names != nil {
			return pollCompleted{replies: d.pollByName(ctx, op)}
		}
		all := func(since clock.NodeTime) script.TypedCall[record.Changed] { return record.Changes(since, op.Limit) }
		replies, _ := d.askForChanges(ctx, op, all) // it fails only in Close
		return pollCompleted{replies: replies}
	})
}

// pollByName asks about a page of names at a time. It returns one reply, with the time
// of the first page, for each node that has answered them all.
func (d *driver) pollByName(ctx context.Context, op *scheduler.Poll) []pollReply {
	askAbout := func(names []string) ([]pollReply, error) {
		among := func(since clock.NodeTime) script.TypedCall[record.Changed] { return record.ChangesAmong(since, names) }
		return d.askForChanges(ctx, op, among)
	}
	pages := slices.Collect(slices.Chunk(op.Names, record.PageSize))
	merged := make([]pollReply, len(op.Since))
	answered := make([]int, len(op.Since))
	for replies, err := range quorum.Each(pages, askAbout) {
		if err != nil { // only in Close
			return nil
		}
		for _, reply := range replies {
			merged[reply.Node] = mergePollReplies(merged[reply.Node], reply)
			answered[reply.Node]++
		}
	}
	var whole []pollReply
	for node, reply := range merged {
		if answered[node] == len(pages) {
			whole = append(whole, reply)
		}
	}
	return whole
}

// mergePollReplies adds the reply about one more page to those of the same node.
func mergePollReplies(sum, page pollReply) pollReply {
	sum.Node = page.Node
	if sum.Now == 0 || page.Now < sum.Now {
		sum.Now = page.Now
	}
	if page.Err != nil {
		sum.Err = page.Err
	}
	sum.Value.Names = append(sum.Value.Names, page.Value.Names...)
	return sum
}

func (d *driver) askForChanges(
	ctx context.Context, op *scheduler.Poll, call func(since clock.NodeTime) script.TypedCall[record.Changed],
) ([]pollReply, error) {
	fanOut := quorum.FanOut[record.Changed]{
		PerNode: map[int]script.TypedCall[record.Changed]{},
		Timeout: scheduler.PollInterval,
		Grace:   pollGrace,
		Decide: func(replies []pollReply) quorum.Decision {
			succeeded := quorum.Count(replies, func(r *pollReply) bool { return r.Err == nil })
			if succeeded < quorum.Majority(len(op.Since)) {
				return quorum.NeedMore
			}
			return quorum.WaitGracePeriod
		},
	}
	for node, since := range op.Since {
		fanOut.PerNode[node] = call(since)
	}
	return quorum.Gather(ctx, d.group, fanOut)
}

// unwatch tells the nodes which latches the group has left. One that misses it sends a needless push.
func (d *driver) unwatch(names []string) {
	for _, name := range names {
		call := record.Unwatch(name)
		for node := range d.group.Nodes {
			d.tell(node, call.Call)
		}
	}
}

// tell sends a node a call that only speeds things up, so its result does not matter.
func (d *driver) tell(node int, call script.Call) {
	_ = d.group.Nodes[node].Post(&quorum.Request{Call: call, Deliver: func(quorum.Response) {}})
}
