package planner

import "slices"

// setQuarantineEnds gives each node the namespace's size and lease, and says from when it counts.
func (r *reconciler) setQuarantineEnds() {
	unused := all(r.answered, (*node).looksUnused)
	for _, n := range r.answered {
		r.correctQuarantineEnd(n)
		mayBeWrongList := !r.keepsMajority && slices.Contains(r.withMemberRecord(), n)
		if !mayBeWrongList {
			n.ListSize = r.size
			n.Lease = r.lease
		}
		n.Unused = unused
		n.ServedBefore = n.ServedBefore || n.seenToLoseData()
		n.QuarantineEnd = n.safeQuarantineEnd(r.lease)
	}
}

// correctQuarantineEnd handles the two cases in which the marker's times would mislead safeQuarantineEnd.
func (r *reconciler) correctQuarantineEnd(n *node) {
	if n.quarantineWaived() {
		return
	}
	switch {
	case r.needsMemberRecord(n) && n.Lease > r.lease:
		n.QuarantineEnd = 0 // it was set for a lease that is not the namespace's
	case r.referenceNode == nil && n.QuarantineEnd == 0:
		// One that was up long before the others must not pass for having been in service.
		n.QuarantineEnd = n.now.Add(r.lease)
	}
}

// looksUnused reports whether nothing on the node shows that the namespace has come into service.
func (n *node) looksUnused() bool {
	unusedSoFar := n.Unused || n.ListSize == 0
	showsUse := n.quarantineOver() || n.hasLatches || n.seenToLoseData()
	return unusedSoFar && !showsUse
}
