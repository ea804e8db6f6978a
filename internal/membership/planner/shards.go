package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// With Config.Sharded the nodes are slots of one Cluster, which differ from servers in two ways.
//
// Several may be on one primary, and so have one replication id.
//
// And clients that disagree on their number have only the first in common, so that each could
// find a majority without it. The number that is recorded on the first is therefore the
// namespace's: it is written before the others start, and they do not count against it.

// incarnationOf names a node's incarnation, so that no other node on its primary passes for it.
func (v *View) incarnationOf(n *node, marker *script.Marker) script.Incarnation {
	// Rule: shards/incarnation-names-its-node
	if v.config.Sharded && n.index > 0 {
		return script.Incarnation(fmt.Sprintf("%d/%s", n.index, marker.Incarnation()))
	}
	return marker.Incarnation()
}

// sharedPrimary returns a warning if n and another node would fail together.
func (v *View) sharedPrimary(n *node) error {
	if !v.config.Sharded || n.Replid == "" {
		return nil
	}
	var names []string
	for i := range v.nodes {
		if v.nodes[i].Replid == n.Replid {
			names = append(names, v.config.Names[i])
		}
	}
	if len(names) == 1 {
		return nil
	}
	return fmt.Errorf("%s are on one primary, and would fail together; "+
		"move all but one of these slots to other primaries", strings.Join(names, " and "))
}

// sharedPrimaryAtFirstStart is sharedPrimary as an ErrConfig, while there is still a choice.
func (v *View) sharedPrimaryAtFirstStart(n *node) error {
	shared := v.sharedPrimary(n)
	isFirstStart := v.lease == 0 && !v.hasStarted()
	// Rule: shards/start-on-separate-primaries
	if shared != nil && isFirstStart {
		return fmt.Errorf("%w: %w, or set Config.Shards to no more than the Cluster has primaries", errs.ErrConfig, shared)
	}
	return nil
}

// hasStarted reports whether some node has the list's size on record.
func (v *View) hasStarted() bool {
	return slices.ContainsFunc(v.nodes, func(n node) bool { return n.ListSize == len(v.nodes) })
}

// fixNumberOfShards reports whether the first shard has the number on record, or need not.
// Otherwise it writes it there, if it can, and nothing else may be written.
func (r *reconciler) fixNumberOfShards() (fixed bool) {
	if !r.view.config.Sharded {
		return true
	}
	first := &r.copies[0]
	// Rule: shards/first-is-taken-back
	if r.canTakeBack(first) {
		first.reincarnate()
		first.Metadata = script.Metadata{ListSize: r.size}
		return false
	}
	// Rule: shards/first-fixes-their-number#plan
	if r.view.hasStarted() {
		return true
	}
	if slices.Contains(r.answered, first) && r.majorityAnswered() {
		// It is not marked as unused, so no other number ever takes over: the rest would go on without it.
		first.ListSize = r.size
	}
	return false
}

// canTakeBack reports whether the first shard has lost its data, and clients with another
// number have started on it but cannot have had a lock yet.
func (r *reconciler) canTakeBack(first *node) bool {
	hasOtherNumber := first.reachable() && !r.fitsSize(first)
	isTheOneThatIsWrong := r.view.hasStarted() && r.wrongSize(first) == nil
	return hasOtherNumber && isTheOneThatIsWrong && first.inFirstQuarantine()
}

// otherNumberOfShards returns an error if clients with another number may hold locks.
func (b stateBuilder) otherNumberOfShards() error {
	first := &b.view.nodes[0]
	hasOtherNumber := b.view.config.Sharded && !b.fitsSize(first)
	grantsNothing := first.inFirstQuarantine() || first.unusedAndExpired()
	// Rule: shards/none-counts-against-the-first
	if hasOtherNumber && !grantsNothing {
		return fmt.Errorf("%w: the namespace is in use on %d nodes, but Config.Shards is %d; "+
			"set the same Shards in all clients, or use another Namespace", errs.ErrConfig, first.ListSize, b.size)
	}
	return nil
}

// hasOutdatedData reports whether a slot has come back to a primary with the marker that it
// had there before. No other node can take a slot's place, so it must rejoin.
func (r *reconciler) hasOutdatedData(n *node) bool {
	// Rule: shards/retired-slot-rejoins
	isRetiredSlot := r.view.config.Sharded && r.isFinallyRetired(n)
	return isRetiredSlot || r.isRolledBack(n)
}
