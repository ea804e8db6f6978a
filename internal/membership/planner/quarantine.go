package planner

import (
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
)

// A node that has restarted does not count, because it may have forgotten a grant: one
// client holds nodes 1 and 2, node 2 restarts, and another client takes 2 and 3. After
// a lease every such grant has run out, so the node counts for locks again. A latch's
// state does not run out, so for latches the node must be caught up as well.

// The quarantines that have no known end.
var (
	// ErrNoQuarantineEnd lasts until a group has written the quarantine's end into the marker.
	ErrNoQuarantineEnd = errors.New("in quarantine for a lease, as it is new or may have lost data")
	// ErrCatchingUp follows the quarantine for locks.
	ErrCatchingUp = errors.New("in quarantine until its latches are caught up")

	errNotBootstrapped = errors.New("in quarantine for latches, as it is empty and a node that is out of reach " +
		"may have them; they start once all nodes answer")
)

// A Quarantine is why a node does not count, until a known time.
type Quarantine struct {
	Until   time.Time
	cause   string
	matches error // or nil
}

func (q *Quarantine) Error() string {
	return "in quarantine until " + q.Until.Format("2006-01-02T15:04:05.000Z07:00") + ", as " + q.cause
}

// Is matches quorum.ErrRetired for a node whose retirement is pending.
func (q *Quarantine) Is(target error) bool { return target == q.matches }

const (
	causeDataLoss   = "it is new or may have lost data"
	causeFirstStart = causeDataLoss + "; at a first start node.Init ends that wait, " +
		"but never run it after a restart or flush, when somebody may hold a lease"
	causeRestart = causeDataLoss + "; the namespace has been in service, so this is no case for node.Init"
)

// safeQuarantineEnd returns from when the node may count for locks: once every grant
// that it may have forgotten has run out. Its marker may say less, if it was
// written by a client that knew of no earlier incarnation, or only of a shorter lease.
func (n *node) safeQuarantineEnd(lease time.Duration) clock.NodeTime {
	if n.quarantineWaived() && !n.seenToLoseData() {
		return n.QuarantineEnd
	}
	// Rule: quarantine/lasts-a-lease
	return max(n.QuarantineEnd, n.Since.Add(lease))
}

// lockQuarantine returns why n does not count for locks yet, or nil.
func (b stateBuilder) lockQuarantine(n *node) error {
	if n.QuarantineEnd == 0 || b.isRolledBack(n) {
		return ErrNoQuarantineEnd
	}
	end := n.safeQuarantineEnd(b.lease)
	if n.now < end {
		return &Quarantine{Until: b.wallTime(n.localTime(end)), cause: quarantineCause(n)}
	}
	// Rule: upgrade/old-format-counts-for-no-lock
	if n.OldFormat {
		return errNotUpgraded
	}
	return nil
}

func quarantineCause(n *node) string {
	switch {
	case n.neverServed():
		return causeFirstStart
	case n.beganEmpty():
		return causeRestart
	}
	return causeDataLoss
}

// latchQuarantine returns why n does not count for latches yet, or nil.
func (b stateBuilder) latchQuarantine(n *node, lockQuarantine error) error {
	// Rule: quarantine/counts-for-no-latch
	if n.CaughtUp && !b.isRolledBack(n) {
		return nil
	}
	hasQuarantineEnd := n.QuarantineEnd != 0
	latchesHaveStarted := slices.ContainsFunc(b.nonForeign, func(other *node) bool { return other.CaughtUp })
	awaitsBootstrap := n.Fresh && !latchesHaveStarted
	switch {
	case hasQuarantineEnd && awaitsBootstrap:
		return errNotBootstrapped
	case lockQuarantine != nil:
		return lockQuarantine
	}
	return ErrCatchingUp
}
