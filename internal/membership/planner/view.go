package planner

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// Config is what a View knows before any node has answered.
type Config struct {
	Names []string      // of the nodes on the group's list, for errors
	Lease time.Duration // to propose at a first start
	// IsInit says that the group is that of Init, whose caller knows that nobody holds a lease.
	IsInit bool
	// Sharded says that the nodes are slots of one Cluster: see shards.go.
	Sharded bool
}

// A View is all that one group knows of its nodes. It is not safe for concurrent use.
type View struct {
	config Config
	nodes  []node

	lease           time.Duration // the longest that the namespace has had; zero until it is known
	lastProbe       []node        // those that answered it, as they were then
	joinRequestedAt map[joinKey]clock.Time
}

// NewView returns a view that has seen nothing yet.
func NewView(config Config) *View {
	v := &View{config: config, nodes: make([]node, len(config.Names))}
	for i := range v.nodes {
		v.nodes[i].index = i
	}
	return v
}

// An Observation is what one batch with a node has shown.
type Observation struct {
	Node   int
	Marker script.Marker  // zero before the node's first reply
	Now    clock.NodeTime // zero if the node did not tell
	SentAt clock.Time
	Took   time.Duration
	Down   error // why the batch failed
	Full   bool
}

// Observe takes in a batch. It reports whether that calls for a probe, because
// the node's marker has changed or the node is back.
func (v *View) Observe(o Observation) (needsProbe bool) {
	n := &v.nodes[o.Node]
	before := *n
	n.down = o.Down
	n.full = o.Full
	if o.Now != 0 && o.Marker.Replid != "" {
		v.observeMarker(n, o)
	}
	isBack := n.reachable() && !before.reachable()
	return isBack || !n.Same(&before.Marker)
}

func (v *View) observeMarker(n *node, o Observation) {
	incarnation := v.incarnationOf(n, &o.Marker)
	if incarnation != n.incarnation {
		n.hasLatches = false
		n.oldClient = nil
	}
	n.Marker = o.Marker
	n.incarnation = incarnation
	n.now = o.Now
	n.seenAt = o.SentAt
	n.roundTrip = o.Took
	n.missedProbe = false

	inOurNamespace := n.ListSize == len(v.nodes)
	mayHaveGranted := inOurNamespace && (n.quarantineOver() || !n.beganEmpty())
	if mayHaveGranted && n.firstInService == "" {
		n.firstInService = incarnation
	}
}

// ObserveLatches notes that the node's present incarnation stores some latch.
func (v *View) ObserveLatches(node int) { v.nodes[node].hasLatches = true }

// Lease returns the namespace's lease, or zero until that is known.
func (v *View) Lease() time.Duration { return v.lease }

// SeenAt returns when the last request that the node has answered was sent.
func (v *View) SeenAt(node int) clock.Time { return v.nodes[node].seenAt }

// LongestRoundTrip returns the longest of the reachable nodes' last batches.
func (v *View) LongestRoundTrip() (longest time.Duration) {
	for _, n := range v.nodes {
		if n.reachable() {
			longest = max(longest, n.roundTrip)
		}
	}
	return longest
}
