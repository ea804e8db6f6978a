package planner

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// listedTwice returns an error if n would give a second vote to another server on the list.
func (v *View) listedTwice(n *node) error {
	if v.config.Sharded {
		return v.sharedPrimaryAtFirstStart(n)
	}
	for i := range v.nodes {
		other := &v.nodes[i]
		if other != n && v.duplicates(n, other) {
			return fmt.Errorf("%w: %s and %s are the same server listed twice, or a primary and its replica; "+
				"list independent servers, each once", errs.ErrConfig, v.config.Names[i], v.config.Names[n.index])
		}
	}
	return nil
}

// duplicates reports whether n is a replica of other, or the later of two names for one server.
func (v *View) duplicates(n, other *node) bool {
	sameReplid := n.currentReplid() != "" && n.currentReplid() == other.currentReplid()
	if replica, ok := errors.AsType[*script.ReplicaError](n.down); ok {
		namesOtherAsPrimary := strings.HasSuffix(" "+v.config.Names[other.index], " "+replica.Primary)
		return sameReplid || namesOtherAsPrimary
	}
	otherComesFirst := other.index < n.index && !errors.Is(other.down, script.ErrRefused)
	return sameReplid && otherComesFirst
}

// currentReplid returns the replication id that the node shows at present, if any.
func (n *node) currentReplid() string {
	if replica, ok := errors.AsType[*script.ReplicaError](n.down); ok {
		return replica.Replid
	}
	// Two names for one database refuse each other's batches as late.
	if n.down == nil || errors.Is(n.down, script.ErrLate) {
		return n.Replid
	}
	return ""
}
