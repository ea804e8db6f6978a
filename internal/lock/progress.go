package lock

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// A progress is what the group knows of an entry on one node.
type progress struct {
	sentKind     queue.Kind // of the last command
	sentAt       clock.Time // of the last command; statuses for any other are stale
	awaitsReply  bool
	nextSendAt   clock.Time // when the next is due, or Never
	inOutbox     bool
	acknowledged uint32 // the version of the last command that the node has answered

	session *session // into which a command has last put the entry, or nil
	slot    int      // among that session's entries, unless a DROP has been sent since

	grant          quorum.Vote // the node's latest, or zero
	writeGrantedAt clock.Time  // from when its latest grant to write counts, or zero
	sustained      queue.Mode  // what it has granted within the session, so that heartbeats renew it
	blocker        string      // the entry that it has named as being in the way
	alarmAt        clock.Time  // when it has asked for a batch, or zero
	upgradePending bool

	mayExist bool // the node may have the entry
	damaged  bool
}

const noCommand queue.Kind = 0

// command returns what the entry has to say to a node, if anything.
func (e *entry) command(p *progress, hasQuorum bool) (queue.Kind, queue.Mode) {
	switch e.phase {
	case waiting:
		return e.waiterCommand(p, hasQuorum)
	case holding:
		if e.holding.upgrade != nil || e.holding.upgraded {
			return queue.Upgrade, queue.Write
		}
		return queue.Hold, e.mode
	case leaving:
		callerNeedsReply := e.leaving.wait.request != nil && p.acknowledged != e.version
		if p.mayExist || callerNeedsReply {
			return queue.Drop, e.mode
		}
	case revoked, gone:
	}
	return noCommand, 0
}

func (e *entry) waiterCommand(p *progress, hasQuorum bool) (queue.Kind, queue.Mode) {
	// Rule: lock/step-aside-without-quorum
	waits := hasQuorum || e.try
	switch {
	// Rule: lock/join-only-if-absent
	case waits && !p.mayExist:
		return queue.Join, e.mode
	case waits:
		return queue.Wait, e.mode
	case p.mayExist:
		return queue.Drop, queue.KeepRevocation // or it would block those who do reach a majority
	case p.sentAt == 0:
		return queue.Drop, queue.KeepRevocation // only to learn whether the node's outage is for good
	}
	return noCommand, 0
}

// noteSent notes that a command is on its way.
func (p *progress) noteSent(kind queue.Kind, mode queue.Mode, sentAt clock.Time) {
	p.sentKind = kind
	p.sentAt = sentAt
	p.awaitsReply = true
	p.nextSendAt = clock.Never
	if kind != queue.Drop {
		p.mayExist = true
	}
	p.forgetYieldedGrant(kind, mode)
}

// takeStatus takes what a node says about the last command. Vote is nil unless it counts.
func (t *Table) takeStatus(e *entry, p *progress, status queue.Status, vote *quorum.Vote, now clock.Time) {
	if e.phase != waiting && e.phase != holding {
		return
	}
	if status.Wanted {
		t.markWanted(e, now)
	}
	if status.Alarm > 0 {
		forDrift := status.Alarm / 100
		p.alarmAt = now.Add(status.Alarm + forDrift + time.Millisecond)
	}
	switch {
	case status.Revoked && e.phase == holding:
		t.revoke(e, now)
	case status.Revoked:
		t.rejoin(e, now)
	case status.Granted == 0:
	case vote == nil:
		p.nextSendAt = min(p.nextSendAt, e.afterAWhile(now)) // the node will not say it again unasked
	default:
		p.sustained = status.Granted
		p.renewGrant(*vote)
		p.blocker = ""
		p.alarmAt = 0
		if status.Contested {
			p.yieldContestedGrant(now)
		}
	}
}

// renewGrant makes a sustained grant last as long as its session certainly does.
func (p *progress) renewGrant(vote quorum.Vote) {
	vote.RequestedAt = p.session.heardAt
	p.grant = vote
	// Rule: upgrade/read-grant-is-no-write-grant
	if p.sustained == queue.Write {
		p.writeGrantedAt = vote.RequestedAt
	}
}

// planNextSend returns when to ask a node again that has just replied. Mostly that is
// never, as the node tells what becomes of the entry.
func (t *Table) planNextSend(e *entry, p *progress, now clock.Time) clock.Time {
	saidWait := p.sentKind == queue.Join || p.sentKind == queue.Wait
	switch {
	case p.sentKind == queue.Drop:
		return now // nothing follows, unless the entry has rejoined meanwhile
	case e.phase == waiting && e.try && p.sustained == 0:
		return now.Add(t.nextBackOff(&e.waiting)) // for the node to name its blocker anew
	case p.damaged:
		return e.afterAWhile(now)
	case e.phase != holding:
		return clock.Never
	case saidWait:
		return e.firstHoldAt(p, now)
	case e.holding.upgrade != nil && p.upgradePending:
		return now.Add(t.nextBackOff(e.holding.upgrade))
	case e.holding.upgraded && p.sustained == queue.Read:
		return e.afterAWhile(now)
	}
	return clock.Never
}
