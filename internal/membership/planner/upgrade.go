package planner

import (
	"errors"
	"fmt"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// Old clients, which know only format 1, keep their locks where we do not look. They
// refuse a node of format 2, and we count no node of format 1 for a lock, so a majority
// serves only one side. An empty node starts in format 1 as well, since it may be theirs.

var errNotUpgraded = errors.New("in quarantine for locks until a majority of the nodes shows " +
	"that no client of stored format 1 is running")

// ObserveOldClient notes what a search of the node has found: one, or nil.
func (v *View) ObserveOldClient(node int, found *script.OldClient) { v.nodes[node].oldClient = found }

func (n *node) isUpgraded() bool { return !n.OldFormat }

func (n *node) servesOldClient() bool { return n.OldFormat && n.oldClient != nil }

// remembersLastLease reports whether the node would know of an old client that uses it.
func (n *node) remembersLastLease() bool { return n.isUpgraded() || n.quarantineOver() || n.KnownNew }

func (c *comparison) majorityIsUpgraded() bool {
	return count(c.nonForeign, (*node).isUpgraded) >= quorum.Majority(c.size)
}

// oldClientsError returns an error while the namespace belongs to old clients.
func (c *comparison) oldClientsError() error {
	// Rule: upgrade/majority-is-final
	if c.majorityIsUpgraded() {
		return nil
	}
	for _, n := range c.nonForeign {
		if n.reachable() && n.servesOldClient() {
			return fmt.Errorf("%w: the namespace is in use by a release of quorate that knows only stored format 1 "+
				"(its client %q was here within the last lease); stop all such clients and try again a lease later, "+
				"which upgrades the namespace, or use another Namespace", errs.ErrConfig, n.oldClient.Identity)
		}
	}
	return nil
}

// upgradeNodes gives the nodes format 2, once that takes nothing from an old client.
// The caller has made sure that none has been found.
func (r *reconciler) upgradeNodes() {
	isFirstStart := r.allAnswered && all(r.answered, func(n *node) bool { return n.Fresh || n.isUpgraded() })
	majorityWouldKnow := count(r.answered, (*node).remembersLastLease) >= quorum.Majority(r.size)
	isFinal := r.majorityIsUpgraded()
	// Rule: upgrade/takes-a-majority-that-would-know
	mayUpgrade := isFirstStart || majorityWouldKnow || isFinal
	if !mayUpgrade {
		return
	}
	for _, n := range r.answered {
		if n.OldFormat {
			n.OldFormat = false
			n.ForceUpgrade = isFinal
			// The node may go into quarantine, and Init must not take that for its first.
			n.ServedBefore = n.ServedBefore || n.quarantineOver()
		}
	}
}
