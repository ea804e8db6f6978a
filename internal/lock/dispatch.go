package lock

import (
	"iter"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// minLockstepWait is the shortest time for which a pipeline waits for the others.
const minLockstepWait = 5 * time.Millisecond

// A lockstep keeps a pipeline in step with the others. One that is back first waits until a
// majority is, which a new command would have to wait for anyway. Left to drift apart, they
// make the average caller wait out half a round trip before its own begins. Over links with jitter, the
// lockstep gains 30%: see TestLockstepKeepsACallAtOneRoundTrip.
type lockstep struct {
	batchNumber uint64     // of its last batch
	waitUntil   clock.Time // at the latest, so that hung nodes do not hold up a release
}

// readyAt returns when a pipeline's next batch may be sent.
func (t *Table) readyAt(pipe *pipeline) clock.Time {
	if pipe.isBusy || !pipe.hasWork() {
		return clock.Never
	}
	busy := quorum.Count(t.pipelines, func(other *pipeline) bool { return other.isBusy })
	majorityBusy := quorum.MajorityImpossible(len(t.pipelines), busy)
	if pipe.lockstep.batchNumber == t.batchNumber && majorityBusy {
		return max(pipe.pausedUntil, pipe.lockstep.waitUntil)
	}
	return pipe.pausedUntil
}

// NextDispatch returns from when on Dispatch has something to send, or clock.Never.
func (t *Table) NextDispatch() clock.Time {
	next := clock.Never
	for node := range t.pipelines {
		next = min(next, t.readyAt(&t.pipelines[node]))
	}
	return next
}

// Dispatch yields the batches to send now, by node. Each must be followed by Replied, Failed or FailedUnpaced.
func (t *Table) Dispatch(now clock.Time) iter.Seq2[int, *queue.Batch] {
	return func(yield func(int, *queue.Batch) bool) {
		// All are picked first, or one that has just left would hold up the next, and the
		// two would take turns for good.
		ready := make([]int, 0, quorum.UsualMaxNodes)
		batchNumber := t.batchNumber
		for node := range t.pipelines {
			if t.readyAt(&t.pipelines[node]) <= now {
				ready = append(ready, node)
				batchNumber = max(batchNumber, t.pipelines[node].lockstep.batchNumber+1)
			}
		}
		for _, node := range ready {
			pipe := &t.pipelines[node]
			t.buildBatch(node, now)
			if !pipe.isBusy {
				continue
			}
			t.batchNumber = batchNumber
			pipe.lockstep.batchNumber = batchNumber
			if !yield(node, &pipe.batch) {
				return
			}
		}
	}
}

// buildBatch puts in flight whatever is still to be said to a node, as far as a batch has room.
func (t *Table) buildBatch(node int, now clock.Time) {
	pipe := &t.pipelines[node]
	b := &pipe.batch
	sentAt := max(now, b.SentAt+1) // it tells the batches apart
	pipe.takeHeartbeats()
	t.takeCommands(node, sentAt)
	pipe.isBusy = pipe.reviewDue || len(pipe.sentSessions)+len(pipe.sentCommands) > 0
	if !pipe.isBusy {
		return
	}
	b.SentAt = sentAt
	t.writeCommands(node)

	b.Heartbeats = b.Heartbeats[:0]
	for _, s := range pipe.sentSessions {
		s.inBatch = false
		heartbeat := t.heartbeat(s)
		b.Heartbeats = append(b.Heartbeats, heartbeat)
		if len(s.entries) == 0 && !t.closed { // after BeginClose, it is closed again until the node answers
			t.endSession(s, now)
		}
	}
}

// takeHeartbeats fills at most half of a batch's room for them, and leaves the rest to the commands.
func (pipe *pipeline) takeHeartbeats() {
	taken := min(len(pipe.heartbeats), queue.MaxHeartbeats/2)
	for _, s := range pipe.heartbeats[:taken] {
		s.inOutbox = false
		pipe.include(s)
	}
	pipe.heartbeats = slices.Delete(pipe.heartbeats, 0, taken)
}

// include gives the batch a heartbeat for s, which may be nil.
func (pipe *pipeline) include(s *session) {
	if s != nil && !s.inBatch && !s.hasEnded {
		s.inBatch = true
		pipe.sentSessions = append(pipe.sentSessions, s)
	}
}

// takeCommands takes the entries that still have something to say to a node. The DROPs go
// last: they must not let others pass a waiter of this group that is in the same batch.
func (t *Table) takeCommands(node int, sentAt clock.Time) {
	pipe := &t.pipelines[node]
	taken := 0
	for _, e := range pipe.outbox[:min(len(pipe.outbox), pipe.commandLimit)] {
		if len(pipe.sentSessions) == queue.MaxHeartbeats {
			break
		}
		taken++
		p := &e.progress[node]
		p.inOutbox = false
		kind, mode := e.command(p, t.hasQuorum)
		sent := sentCommand{entry: e, kind: kind, mode: mode, version: e.version, mayHaveExisted: p.mayExist}
		switch kind {
		case noCommand:
			continue
		case queue.Drop:
			e.leaveSession(node)
			pipe.drops = append(pipe.drops, sent)
		default:
			e.joinSession(t.sessionFor(node, e.ttl, sentAt))
			pipe.sentCommands = append(pipe.sentCommands, sent)
		}
		pipe.include(p.session)
		p.noteSent(kind, mode, sentAt)
	}
	pipe.sentCommands = append(pipe.sentCommands, pipe.drops...)
	pipe.drops = slices.Delete(pipe.drops, 0, len(pipe.drops))
	pipe.outbox = slices.Delete(pipe.outbox, 0, taken)
}

// writeCommands writes the commands that have been taken, with each lock's together.
func (t *Table) writeCommands(node int) {
	all := t.pipelines[node].sentCommands
	b := &t.pipelines[node].batch
	b.Fields = b.Fields[:0]
	b.Commands = b.Commands[:0]
	for _, sent := range all {
		l := sent.entry.lock
		if l.batchRank == 0 {
			b.Fields = append(b.Fields, l.field)
			l.batchRank = len(b.Fields)
		}
	}
	if len(b.Fields) < len(all) {
		slices.SortStableFunc(all, func(a, b sentCommand) int { return a.entry.lock.batchRank - b.entry.lock.batchRank })
	}
	for i, sent := range all {
		e := sent.entry
		e.lock.batchRank = 0
		command := queue.Command{Kind: sent.kind, Mode: sent.mode, Key: &e.key}
		command.Last = i+1 == len(all) || all[i+1].entry.lock != e.lock
		if sent.kind != queue.Drop {
			command.Lingers = e.lingers && !e.wanted
		}
		s := e.progress[node].session
		if s != nil {
			command.Session = s.serial
		}
		b.Commands = append(b.Commands, command)
	}
}
