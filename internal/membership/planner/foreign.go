package planner

import (
	"errors"
	"fmt"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// A node is foreign if a client with another list has started the namespace on it,
// as one may do on a node on our list that has just restarted.

// takeoverRequest stands for an incarnation in the join request that asks a foreign
// node to leave its list. It is on nobody's list, so any group of that node vetoes it.
const takeoverRequest script.Incarnation = "another list"

var errForeign = errors.New("in quarantine, as clients with another list of nodes have started this namespace on it; " +
	"it rejoins once they have been gone for a lease, or when the namespace's keys on it are deleted")

// takeOverForeignNodes makes new incarnations of the foreign nodes that nobody uses.
func (r *reconciler) takeOverForeignNodes() {
	for _, n := range filter(r.foreign, (*node).reachable) {
		if r.wrongSize(n) != nil {
			continue
		}
		unusedAndExpired := n.unusedAndExpired()
		if unusedAndExpired || r.takeoverApproved(n) {
			n.reincarnate()
			n.Metadata = script.Metadata{}
			n.Fresh = unusedAndExpired
		} else {
			r.requestTakeover(n)
		}
	}
}

// requestTakeover asks both lists, and either may veto: the node is in use, or none
// of our members is missing.
func (r *reconciler) requestTakeover(n *node) {
	r.requestJoinOn(n, script.JoinRequest{Incarnation: takeoverRequest, Minority: true})
	for _, nonForeign := range filter(r.withMemberRecord(), (*node).reachable) {
		r.requestJoinOn(nonForeign, script.JoinRequest{Incarnation: n.incarnation})
	}
}

func (r *reconciler) takeoverApproved(n *node) bool {
	return n.approvesJoin(takeoverRequest, max(r.lease, n.Lease)) && r.joinApproved(n)
}

// unusedAndExpired reports whether the node's list has run out of time to come into service.
func (n *node) unusedAndExpired() bool {
	unused := n.Unused && !n.hasLatches
	timeAfterQuarantine := timeToEnterService(n.Lease) - n.Lease
	return unused && n.hasPassed(n.QuarantineEnd, timeAfterQuarantine)
}

// wrongSize returns an error if n's namespace has another size than the list, and
// there is no telling that n is the one that is wrong.
func (c *comparison) wrongSize(n *node) error {
	outvoted := c.referenceNode != nil && c.keepsMajority
	nodeIsWrong := outvoted || n.seenToLoseData() || n.unusedAndExpired()
	if n.ListSize == c.size || nodeIsWrong {
		return nil
	}
	return fmt.Errorf("%w: the namespace was started on %d nodes, but Config lists %d; "+
		"list the same nodes, with the same Shards, or use another Namespace", errs.ErrConfig, n.ListSize, c.size)
}
