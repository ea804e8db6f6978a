package lock

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// A phase is how far an entry has come. The package's comment draws them.
type phase uint8

const (
	waiting phase = iota
	holding
	revoked // its leases have ended, but it stays until their holders let go
	leaving
	gone
)

// An entry is the group's place in the nodes' queues for one lock, until they have dropped it.
type entry struct {
	clock.Timer // of its next advance

	serial queue.Serial
	key    queue.Key
	ttl    time.Duration
	try    bool
	lock   *lockState

	requests []*Request  // that it serves: one while it waits, none while it lingers
	first    [1]*Request // the array of requests, while that is enough
	mode     queue.Mode  // at present
	lingers  bool        // it has told the nodes that it may
	wanted   bool        // some node has said so, or it has to be assumed
	progress []progress  // one per node
	version  uint32      // rises whenever the nodes must acknowledge something new

	// Of the fields below phase, only the one that it names is in use.
	phase   phase
	waiting attempt
	holding holdingState
	revoked revokedState
	leaving leavingState
}

// An attempt is a caller's wait for a majority: to acquire, to upgrade or to release.
type attempt struct {
	began    clock.Time
	deadline clock.Time    // or Never
	failFast bool          // it does not wait for a lost quorum to return
	backOff  time.Duration // its last pause, if it asks the nodes again and again
}

// deadline returns when the entry's phase must be advanced, even if no node says anything.
func (e *entry) deadline() clock.Time {
	switch {
	case e.phase == waiting:
		return e.waiting.deadline
	case e.phase == holding && e.holding.upgrade != nil:
		return min(e.holding.end, e.holding.upgrade.deadline)
	case e.phase == holding && e.holding.lingerUntil != 0:
		return min(e.holding.end, e.holding.lingerUntil)
	case e.phase == holding:
		return e.holding.end
	case e.phase == revoked:
		return e.revoked.dropAt
	case e.leaving.wait.request != nil:
		return min(e.leaving.resendUntil, e.leaving.wait.deadline)
	}
	return e.leaving.resendUntil
}

// broadcast starts a new version, of which all nodes are to hear at once.
func (e *entry) broadcast(now clock.Time) {
	e.version++
	e.sendToAll(now)
}

func (e *entry) sendToAll(now clock.Time) {
	for node := range e.progress {
		e.progress[node].nextSendAt = now
	}
}

func (e *entry) onMajority(ok func(*progress) bool) bool {
	return quorum.Count(e.progress, ok) >= quorum.Majority(len(e.progress))
}

// acknowledged reports whether a majority has answered a command of this version.
func (e *entry) acknowledged() bool {
	return e.onMajority(func(p *progress) bool { return p.acknowledged == e.version })
}

// margin is the part of a ttl that a holder gives up.
func margin(ttl time.Duration) time.Duration {
	// Rule: lock/drift-margin
	forDrift := ttl / 50
	forTellingTheHolder := min(ttl/10, 50*time.Millisecond)
	return forDrift + forTellingTheHolder
}

// grantEnd returns until when a grant counts that was asked for at grantedAt. Zero is no grant.
func (e *entry) grantEnd(grantedAt clock.Time) clock.Time {
	if grantedAt == 0 {
		return 0
	}
	return grantedAt.Add(e.ttl - margin(e.ttl))
}

// grantedUntil returns until when a majority has granted the entry in mode.
func (e *entry) grantedUntil(mode queue.Mode) clock.Time {
	times := make([]clock.Time, 0, quorum.UsualMaxNodes)
	for node := range e.progress {
		if mode == queue.Write {
			times = append(times, e.progress[node].writeGrantedAt)
		} else {
			times = append(times, e.progress[node].grant.RequestedAt)
		}
	}
	return e.grantEnd(quorum.MajorityValue(times))
}

// mayEnter reports whether a majority's grants in mode leave time to renew them.
func (e *entry) mayEnter(mode queue.Mode, now clock.Time) bool {
	return e.grantedUntil(mode).Sub(now) > e.ttl/3
}

// quorumError returns the error for an attempt that cannot have a majority: for good,
// or, if it fails fast, for now. Otherwise it returns nil.
func (t *Table) quorumError(e *entry, a attempt, now clock.Time) error {
	anyDamaged := quorum.Count(e.progress, func(p *progress) bool { return p.damaged }) > 0
	mayHaveFailed := anyDamaged || now >= a.deadline
	if t.hasQuorum && !mayHaveFailed {
		return nil
	}
	causes := t.causes(e, a, now)
	isFatal := func(cause *error) bool { return *cause != nil && (a.failFast || errs.Permanent(*cause)) }
	if quorum.MajorityImpossible(len(causes), quorum.Count(causes, isFatal)) {
		return t.config.Failure(causes)
	}
	return nil
}

// causes returns each node's cause. From the deadline on, not having answered is one.
func (t *Table) causes(e *entry, a attempt, now clock.Time) []error {
	causes := make([]error, len(e.progress))
	for node := range causes {
		causes[node] = t.cause(e, a, node)
		timedOut := now >= a.deadline && e.progress[node].acknowledged != e.version
		if causes[node] == nil && timedOut {
			causes[node] = quorum.NoReply(now.Sub(max(a.began, t.pipelines[node].batch.SentAt)))
		}
	}
	return causes
}

// cause returns why a node is of no use to an attempt. An outage from before the attempt
// is no cause until it has been seen again: the node may be back.
func (t *Table) cause(e *entry, a attempt, node int) error {
	if e.progress[node].damaged {
		return queue.ErrDamaged
	}
	pipe := &t.pipelines[node]
	askedSince := e.progress[node].sentAt != 0 || pipe.batch.SentAt >= a.began
	if askedSince && pipe.outage.seenAt >= a.began {
		return pipe.outage.cause
	}
	return nil
}
