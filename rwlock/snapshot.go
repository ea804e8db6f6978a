package rwlock

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/lock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// snapshotGrace is how long a snapshot waits for the other nodes, once a majority has answered.
const snapshotGrace = 50 * time.Millisecond

// awaitAllNodes is for a snapshot that people will read. With nil in its place, any majority will do.
func awaitAllNodes(quorum.Quorum[queue.Page]) (enough bool) { return false }

// snapshot merges the queues of a majority of the nodes, or of more.
func (m *RWLock) snapshot(ctx context.Context, enough func(quorum.Quorum[queue.Page]) bool) (lock.Snapshot, error) {
	if err := m.admit(ctx); err != nil {
		return nil, err
	}
	began := m.group.Clock.Now()
	fanOut := quorum.FanOut[queue.Page]{Call: queue.Inspect(m.name, ""), Grace: snapshotGrace}
	for {
		firstPages, err := quorum.AskMajority(ctx, m.group, quorum.Locks, fanOut, enough)
		if err != nil {
			return nil, m.explain(ctx, err, began)
		}
		queues, err := m.readQueues(ctx, firstPages.Replies, began)
		if err != nil {
			return nil, m.explain(ctx, err, began)
		}
		if len(queues) >= firstPages.Need { // or else start over, with whichever nodes answer then
			return lock.Merge(len(m.group.Nodes), queues), nil
		}
	}
}

// readQueues reads on from the first pages, on all their nodes at once. It leaves out a node that fails.
func (m *RWLock) readQueues(
	ctx context.Context, firstPages []quorum.Reply[queue.Page], began clock.Time,
) ([]quorum.Reply[[]queue.Entry], error) {
	readOn := func(page quorum.Reply[queue.Page]) (quorum.Reply[[]queue.Entry], error) {
		return m.readQueue(ctx, page, began)
	}
	var queues []quorum.Reply[[]queue.Entry]
	for whole, err := range quorum.Each(firstPages, readOn) {
		switch {
		case err == nil:
			queues = append(queues, whole)
		case ctx.Err() != nil || errs.Permanent(err):
			return nil, err
		}
	}
	return queues, nil
}

// readQueue returns the entries on page, and on its node's further pages.
func (m *RWLock) readQueue(
	ctx context.Context, page quorum.Reply[queue.Page], began clock.Time,
) (whole quorum.Reply[[]queue.Entry], err error) {
	whole = quorum.Reply[[]queue.Entry]{Node: page.Node, Vote: page.Vote, Now: page.Now}
	type identity struct {
		key         string
		isTombstone bool
	}
	latest := map[identity]queue.Entry{}
	for page.State.Incarnation == whole.State.Incarnation {
		for _, e := range page.Value.Entries {
			latest[identity{key: e.Key, isTombstone: e.Revoked}] = e
		}
		if page.Value.Next == "" {
			whole.Value = slices.Collect(maps.Values(latest))
			return whole, nil
		}
		delay := m.group.Clock.Now().Sub(began) / 2
		page, err = quorum.AskHedged(ctx, m.group, quorum.Locks, page.Node, queue.Inspect(m.name, page.Value.Next), delay)
		if err != nil {
			return whole, err
		}
	}
	return whole, errors.New("the node restarted while its queue was being read")
}

// admit returns why a call that asks the nodes itself may not begin, if it may not.
func (m *RWLock) admit(ctx context.Context) error {
	if m.err != nil {
		return m.err
	}
	if err := m.group.Admit(ctx); err != nil {
		return wrap(m.name, err)
	}
	return nil
}

// explain returns the error of a call that has asked the nodes since began.
func (m *RWLock) explain(ctx context.Context, err error, began clock.Time) error {
	if ctx.Err() != nil {
		err = m.group.ContextError(ctx, quorum.Locks, began)
	}
	return wrap(m.name, err)
}
