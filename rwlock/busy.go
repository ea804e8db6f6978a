package rwlock

import (
	"context"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// Busy reports whether anybody holds the lock, lingers on it or waits for it. Unlike
// [RWLock.Inspect], it takes one round trip however long the queue is. Without a majority
// of the nodes it returns [node.ErrNoQuorum].
func (m *RWLock) Busy(ctx context.Context) (bool, error) {
	isBusy := func(busy bool) bool { return busy }
	isFree := func(busy bool) bool { return !busy }
	agreed := func(q quorum.Quorum[bool]) bool { return q.Agreeing(isBusy) != nil || q.Agreeing(isFree) != nil }
	q, err := readMajority(ctx, m, queue.IsBusy(m.name), agreed)
	if err != nil {
		return false, err
	}
	return q.Agreeing(isFree) == nil, nil
}

// readMajority returns the replies of a majority, and those of the other nodes unless that is good enough.
func readMajority[R any](
	ctx context.Context, m *RWLock, call script.TypedCall[R], good func(quorum.Quorum[R]) bool,
) (quorum.Quorum[R], error) {
	if err := m.admit(ctx); err != nil {
		return quorum.Quorum[R]{}, err
	}
	began := m.group.Clock.Now()
	q, err := quorum.AskMajority(ctx, m.group, quorum.Locks, quorum.FanOut[R]{Call: call, Grace: snapshotGrace}, good)
	if err != nil {
		return q, m.explain(ctx, err, began)
	}
	return q, nil
}
