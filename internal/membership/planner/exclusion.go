package planner

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/quorum"
)

var errMajorityRetired = fmt.Errorf("%w; or if theirs is the mistake, stop them and delete "+
	"the namespace's keys on the nodes of this list that are not retired", quorum.ErrRetired)

const (
	causeMinorityList = causeDataLoss + "; if it was restarted, just wait, and otherwise check the list: " +
		"the wait goes on while other clients use the node that it replaces"
	causeReplaced = "other clients list another node in its place; " +
		"unless they leave, it stays retired, so use their list of nodes"
)

// exclusion returns why n is none of the namespace's nodes, and from when on its
// grants do not count.
func (b stateBuilder) exclusion(n *node) (from clock.Time, cause error) {
	if err := b.otherNumberOfShards(); err != nil {
		return 0, err
	}
	if err := b.view.listedTwice(n); err != nil {
		return 0, err
	}
	if slices.Contains(b.foreign, n) {
		if err := b.wrongSize(n); err != nil {
			return b.now, err
		}
		return b.now, errForeign
	}
	if err := b.oldClientsError(); err != nil && n.OldFormat {
		return b.now, err
	}
	// Rule: retirement/node-does-not-count
	if b.isRetired(n) {
		return b.retiredAt(n), b.retirementCause(n)
	}
	approvalAt := b.earliestApproval(n)
	// Rule: list/minority-waits-for-approval
	if approvalAt != 0 {
		until := max(approvalAt, n.localTime(n.QuarantineEnd))
		return b.now, &Quarantine{Until: b.wallTime(until), cause: causeMinorityList}
	}
	return clock.Never, nil
}

// retiredAt returns when the first node recorded n's retirement.
func (b stateBuilder) retiredAt(n *node) clock.Time {
	first := clock.Never
	for _, other := range recordingRetirementOf(n, b.nonForeign) {
		first = min(first, other.localTime(other.retirementOf(n.incarnation).At))
	}
	return first
}

func (b stateBuilder) retirementCause(n *node) error {
	if !b.isFinallyRetired(n) {
		return &Quarantine{Until: b.wallTime(b.earliestReturn(n)), cause: causeReplaced, matches: quorum.ErrRetired}
	}
	if quorum.MajorityImpossible(b.size, count(b.nonForeign, b.isFinallyRetired)) {
		return errMajorityRetired
	}
	return quorum.ErrRetired
}

// earliestReturn returns when n, whose retirement is pending, may count again.
func (b stateBuilder) earliestReturn(n *node) clock.Time {
	earliest := b.now
	for _, other := range recordingRetirementOf(n, b.nonForeign) {
		if other.Replacement == nil {
			continue
		}
		wait := b.lease
		if !other.inReplacement(n.incarnation) {
			wait += timeToEnterService(b.lease) // the list that leaves it out must run out first
		}
		earliest = max(earliest, other.localTime(other.Replacement.At).Add(wait))
	}
	return earliest
}

// earliestApproval is for a node that joins without data, on a list that keeps only a
// minority of the members. It returns when it may count, or zero if it need not wait.
func (b stateBuilder) earliestApproval(n *node) (earliest clock.Time) {
	if b.keepsMajority || !slices.Contains(b.joiningWithoutData(), n) {
		return 0
	}
	for _, other := range b.withMemberRecord() {
		earliest = max(earliest, b.earliestApprovalOn(other, n))
	}

	// A node that is merely slow may be the member that knows of a veto.
	yetToAnswer := func(other node) bool { return other.incarnation == "" && other.down == nil }
	if slices.ContainsFunc(b.view.nodes, yetToAnswer) {
		earliest = max(earliest, b.now.Add(quorum.Timeout))
	}

	// A list that can become the members waits for that, as a veto may get there first.
	reachesAll := count(b.nonForeign, (*node).reachable) == b.size
	if reachesAll && all(b.joiningWithoutData(), b.joinApproved) {
		earliest = max(earliest, b.now)
	}
	return earliest
}

// earliestApprovalOn returns until when n must wait for one node's approval, or zero.
func (b stateBuilder) earliestApprovalOn(approver, n *node) clock.Time {
	if approver.approvesJoin(n.incarnation, b.lease) {
		return 0
	}
	if !approver.reachable() {
		end := approver.seenAt.Add(b.lease) // it would have told us of a veto until then
		if end <= b.now {
			return 0
		}
		return end
	}
	request := approver.joinRequestOf(n.incarnation)
	if request == nil {
		return b.now.Add(b.lease)
	}
	return max(b.now, approver.localTime(request.At).Add(b.lease))
}
