package planner

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// A node is what a group last saw of one node on its list.
type node struct {
	index int

	// From its last reply. All are zero before the first.
	script.Marker
	incarnation script.Incarnation
	now         clock.NodeTime
	seenAt      clock.Time // when the request was sent
	roundTrip   time.Duration

	down        error
	full        bool
	missedProbe bool // and it has not answered since
	hasLatches  bool
	oldClient   *script.OldClient // what the last search has found, or nil

	firstInService script.Incarnation // the first that this group has seen and that may have granted a lock
}

func (n *node) reachable() bool { return n.down == nil && !n.missedProbe }

// quarantineOver reports whether the node's quarantine is over, going by its marker alone.
func (n *node) quarantineOver() bool { return n.QuarantineOver(n.now) }

// quarantineWaived reports whether the node needs no quarantine, as by Init.
func (n *node) quarantineWaived() bool { return n.QuarantineEnd == n.Since }

func (n *node) inBootstrapSet() bool { return slices.Contains(n.BootstrapSet, n.incarnation) }

// beganEmpty reports whether nothing on the node shows that the namespace is older than it.
func (n *node) beganEmpty() bool { return n.Fresh || n.inBootstrapSet() }

// inFirstQuarantine reports whether the node's own data shows no time in which it counted for locks.
func (n *node) inFirstQuarantine() bool { return n.beganEmpty() && !n.quarantineOver() }

// seenToLoseData reports whether this group has seen an earlier incarnation in service.
func (n *node) seenToLoseData() bool {
	return n.firstInService != "" && n.firstInService != n.incarnation
}

// neverServed reports whether, as far as anybody knows, the node has never counted for a lock.
func (n *node) neverServed() bool {
	servedBefore := n.ServedBefore || n.seenToLoseData()
	return n.inFirstQuarantine() && !servedBefore
}

// hasPassed reports whether the node has been seen with its clock d after t.
func (n *node) hasPassed(t clock.NodeTime, d time.Duration) bool { return n.now >= t.Add(d) }

// localTime returns a time on our clock that is no later than t on the node's.
func (n *node) localTime(t clock.NodeTime) clock.Time { return n.seenAt.Add(t.Sub(n.now)) }

// reincarnate does what the script does to a node that has lost data.
func (n *node) reincarnate() {
	n.Since = max(n.now, n.Since+1)
	n.Fresh = false
	n.CaughtUp = false
	n.QuarantineEnd = 0
}

// filter returns those of nodes that satisfy ok.
func filter(nodes []*node, ok func(*node) bool) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return !ok(n) })
}

// count returns how many of nodes satisfy ok.
func count(nodes []*node, ok func(*node) bool) int { return len(filter(nodes, ok)) }

func all(nodes []*node, ok func(*node) bool) bool { return count(nodes, ok) == len(nodes) }
