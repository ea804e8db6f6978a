package lock

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// failurePause is how long a pipeline sends nothing after FailedUnpaced.
const failurePause = 10 * time.Millisecond

// minCommandLimit is the least to which a pipeline lowers its commandLimit.
const minCommandLimit = 32

// A pipeline is the table's side of one node. One batch at a time is in flight to it, and the
// next is made from the entries' state only when that is complete. So commands keep their
// sequence, what is no longer wanted is never sent, and a hung node gathers nothing.
type pipeline struct {
	sessions map[time.Duration]*session // by ttl

	// What is to be sent.
	outbox     []*entry
	heartbeats []*session
	reviewDue  bool // the node has work left, which any batch continues
	// commandLimit follows how many commands the node has had time for, so that few are sent in vain.
	commandLimit int

	// The last batch, and until it is complete what that is about.
	batch        queue.Batch
	isBusy       bool
	sentSessions []*session    // one per heartbeat
	sentCommands []sentCommand // one per command
	drops        []sentCommand // a buffer for takeCommands

	pausedUntil clock.Time
	alarmedAt   clock.Time
	handedOffAt clock.Time // when the node last answered the DROP of an entry that was wanted
	lockstep    lockstep
	outage      outage
	subscribed  bool
}

func newPipeline(group script.GroupID) pipeline {
	return pipeline{
		sessions:     map[time.Duration]*session{},
		commandLimit: queue.MaxCommands,
		batch:        queue.Batch{Group: group},
	}
}

type sentCommand struct {
	entry          *entry
	kind           queue.Kind
	mode           queue.Mode
	version        uint32
	mayHaveExisted bool // the entry, before this command
}

// An outage says why a node is unavailable. Without a cause, it is available.
type outage struct {
	cause    error
	seenAt   clock.Time // most recently
	onlyLate bool       // the cause is only that the batch in flight is late
}

func (pipe *pipeline) available() bool { return pipe.outage.cause == nil }
func (pipe *pipeline) hasWork() bool {
	return pipe.reviewDue || len(pipe.outbox)+len(pipe.heartbeats) > 0
}

func (pipe *pipeline) enqueue(e *entry) {
	pipe.outbox = appendLive(pipe.outbox, e, func(e *entry) bool { return e.phase == gone })
}

func (pipe *pipeline) enqueueHeartbeat(s *session) {
	pipe.heartbeats = appendLive(pipe.heartbeats, s, func(s *session) bool { return s.hasEnded })
}

// appendLive clears out what is over before an outbox grows, as a hung node's is never emptied.
func appendLive[T any](outbox []T, item T, isOver func(T) bool) []T {
	if len(outbox) == cap(outbox) {
		outbox = slices.DeleteFunc(outbox, isOver)
		outbox = slices.Grow(outbox, len(outbox))
	}
	return append(outbox, item)
}

// Replied takes a node's reply to its batch in flight. Latest is its state at present.
func (t *Table) Replied(node int, reply *queue.Reply, vote quorum.Vote, latest *quorum.NodeState, now clock.Time) {
	pipe := &t.pipelines[node]
	// Rule: lock/reply-must-count
	cause := cmp.Or(vote.State.Unavailable(quorum.Locks), vote.Counts(quorum.Locks, latest))
	t.setOutage(pipe, outage{cause: cause}, now)
	counting := &vote
	if cause != nil {
		counting = nil
	}
	for i, s := range pipe.sentSessions {
		t.takeSessionReply(s, pipe.batch.Heartbeats[i], reply.Sessions[i], counting, now)
	}
	for i, status := range reply.Statuses {
		t.takeReply(node, pipe.sentCommands[i], status, counting, now)
	}

	notRun := pipe.sentCommands[len(reply.Statuses):]
	t.sendAgain(node, notRun, true, now)
	pipe.commandLimit = min(2*pipe.commandLimit, queue.MaxCommands)
	if len(notRun) > 0 {
		pipe.commandLimit = min(max(len(reply.Statuses)*5/4, minCommandLimit), queue.MaxCommands)
	}
	pipe.reviewDue = reply.ReviewDue
	pipe.complete(now)
}

// takeReply takes the status with which a node has answered a command.
func (t *Table) takeReply(node int, sent sentCommand, status queue.Status, vote *quorum.Vote, now clock.Time) {
	e := sent.entry
	if e.phase == gone {
		return
	}
	p := &e.progress[node]
	p.awaitsReply = false
	p.acknowledged = sent.version
	p.damaged = status.Damaged
	p.upgradePending = status.UpgradePending
	p.blocker = ""
	if sent.kind == queue.Drop {
		p.mayExist = false
		if e.wanted {
			t.pipelines[node].handedOffAt = now
		}
	} else if p.sentAt == t.pipelines[node].batch.SentAt {
		overtakenByPush := p.sustained != 0
		if vote != nil && !overtakenByPush {
			p.blocker = status.Blocker
		}
		t.takeStatus(e, p, status, vote, now)
	}
	p.nextSendAt = min(p.nextSendAt, t.planNextSend(e, p, now))
	t.advance(e, now)
}

// sendAgain has entries say what they want by now, before all others, as their commands have no status.
func (t *Table) sendAgain(node int, commands []sentCommand, noEffect bool, now clock.Time) {
	if len(commands) == 0 {
		return
	}
	pipe := &t.pipelines[node]
	later := pipe.outbox
	pipe.outbox = nil
	for _, sent := range commands {
		p := &sent.entry.progress[node]
		p.awaitsReply = false
		// Rule: lock/resend-drop
		p.nextSendAt = now
		if noEffect {
			p.mayExist = sent.mayHaveExisted
		}
		t.advance(sent.entry, now)
	}
	pipe.outbox = slices.Insert(later, 0, pipe.outbox...)
}

// Failed says that a node's batch in flight has no reply. With noEffect, it has certainly had no
// effect. What is still to be said is then sent again; the node's actor does the pacing.
func (t *Table) Failed(node int, err error, noEffect bool, now clock.Time) {
	pipe := &t.pipelines[node]
	for i, s := range pipe.sentSessions {
		// Opened again after a restart, it would number its pages anew, and those taken already would hide them.
		// Rule: session/ends-when-opening-fails
		if pipe.batch.Heartbeats[i].Kind == queue.Open && !noEffect {
			t.endSession(s, now)
		}
		t.sendHeartbeat(s)
	}
	t.sendAgain(node, pipe.sentCommands, noEffect, now)
	pipe.reviewDue = false
	pipe.complete(now)
	if !errors.Is(err, quorum.ErrAgain) {
		t.setOutage(pipe, outage{cause: err}, now)
	} else if pipe.outage.onlyLate {
		t.setOutage(pipe, outage{}, now) // it has spoken, and no other batch may come to say so
	}
}

// FailedUnpaced is Failed for an error that the node's actor does not pace.
func (t *Table) FailedUnpaced(node int, err error, noEffect bool, now clock.Time) {
	t.Failed(node, err, noEffect, now)
	t.pipelines[node].pausedUntil = now.Add(failurePause)
}

func (pipe *pipeline) complete(now clock.Time) {
	roundTrip := now.Sub(pipe.batch.SentAt)
	pipe.lockstep.waitUntil = now.Add(max(roundTrip, minLockstepWait))
	clear(pipe.batch.Commands)
	pipe.sentSessions = slices.Delete(pipe.sentSessions, 0, len(pipe.sentSessions))
	pipe.sentCommands = slices.Delete(pipe.sentCommands, 0, len(pipe.sentCommands))
	pipe.isBusy = false
}

// NodeChanged takes a node's new state, and whether the group gets its pushes. Some may have been lost.
func (t *Table) NodeChanged(node int, latest *quorum.NodeState, subscribed bool, now clock.Time) {
	pipe := &t.pipelines[node]
	pipe.subscribed = subscribed
	subscriptions := quorum.Count(t.pipelines, func(pipe *pipeline) bool { return pipe.subscribed })
	// Rule: sharing/needs-pushes
	t.mayShare = subscriptions >= quorum.Majority(len(t.pipelines)) && !t.refusesRequests

	cause := latest.Unavailable(quorum.Locks)
	if cause != nil || !pipe.outage.onlyLate {
		t.setOutage(pipe, outage{cause: cause}, now)
	}
	for _, s := range t.sessionTimers.Items() {
		if s.node == node && cause == nil {
			t.sendHeartbeat(s)
		}
	}
	for _, e := range t.entryTimers.Items() {
		p := &e.progress[node]
		if p.grant.RequestedAt != 0 && p.grant.Counts(quorum.Locks, latest) != nil {
			p.forgetGrant()
		}
		if cause == nil && p.sustained == 0 { // it may have a grant that did not count when it came
			p.nextSendAt = now
		}
		t.advance(e, now)
	}
}

// timeoutAt returns when the batch in flight makes a node unavailable.
func (t *Table) timeoutAt(pipe *pipeline) clock.Time {
	if !pipe.isBusy || !pipe.available() {
		return clock.Never
	}
	return pipe.batch.SentAt.Add(min(t.config.Lease/2, quorum.Timeout))
}

// setOutage notes how a node is. When the quorum goes, the waiters leave the nodes' queues.
// When it is back they rejoin, with their old tickets.
func (t *Table) setOutage(pipe *pipeline, o outage, now clock.Time) {
	if o.cause == nil && pipe.available() {
		return
	}
	o.seenAt = now
	pipe.outage = o
	hadQuorum := t.hasQuorum
	t.hasQuorum = quorum.Count(t.pipelines, (*pipeline).available) >= quorum.Majority(len(t.pipelines))
	quorumChanged := t.hasQuorum != hadQuorum
	attemptsMayFail := !t.hasQuorum && o.cause != nil
	if !quorumChanged && !attemptsMayFail {
		return
	}
	for _, e := range t.entryTimers.Items() {
		waitsForQuorum := e.phase == waiting && !e.try
		if quorumChanged && waitsForQuorum {
			e.sendToAll(now)
		}
		t.advance(e, now)
	}
}
