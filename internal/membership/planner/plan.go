package planner

import (
	"reflect"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

const (
	// MaxProbes is the most probes that should follow each other without a pause.
	MaxProbes = 16
	// initPoll is how often a group that waits out a first start asks whether Init has ended that.
	initPoll = 500 * time.Millisecond
)

// A Plan is what to do after a probe of the nodes.
type Plan struct {
	Writes     map[int]script.Marker // by node; each only if the node's marker is still the one that was seen
	ProbeAgain bool                  // at once
	Pause      time.Duration         // until the next probe otherwise
}

// Plan concludes a probe, given the nodes that have answered it. Their replies must
// have been observed, and the probe must have begun after the last one ended.
func (v *View) Plan(answered []int, now clock.Time) Plan {
	var probe []node
	for i := range v.nodes {
		v.nodes[i].missedProbe = !slices.Contains(answered, i)
		if v.nodes[i].reachable() {
			probe = append(probe, v.nodes[i])
		}
	}
	allAnswered := len(probe) == len(v.nodes)
	sameAsLast := slices.EqualFunc(probe, v.lastProbe, func(a, b node) bool {
		return a.incarnation == b.incarnation && slices.Equal(a.Members, b.Members)
	})
	v.lastProbe = probe

	r := v.newReconciler(sameAsLast, now)
	writes := r.reconcile()
	v.lease = r.lease
	v.joinRequestedAt = r.joinRequestedAt

	probeAgain := len(writes) > 0
	awaitsConfirmation := allAnswered && !sameAsLast
	if !probeAgain && awaitsConfirmation {
		writesIfConfirmed := v.newReconciler(true, now).reconcile()
		probeAgain = len(writesIfConfirmed) > 0
	}
	return Plan{Writes: writes, ProbeAgain: probeAgain, Pause: r.pause()}
}

// A reconciler edits copies of the nodes' markers, to bring them one step nearer to the
// group's list. It leaves the view as it is.
type reconciler struct {
	*comparison // of the copies
	copies      []node
	view        *View
	now         clock.Time

	answered    []*node              // those that are not foreign, and have answered this probe
	list        []script.Incarnation // of those, sorted
	allAnswered bool
	// confirmed says that all have answered, and that the probe before saw the same.
	// Only that shows that these incarnations were all alive at one instant.
	confirmed bool

	joinRequestedAt map[joinKey]clock.Time // the view's next
}

func (v *View) newReconciler(sameAsLastProbe bool, now clock.Time) *reconciler {
	copies := slices.Clone(v.nodes)
	for i := range copies { // only these two are edited in place
		copies[i].JoinRequests = slices.Clone(copies[i].JoinRequests)
		copies[i].Retirements = slices.Clone(copies[i].Retirements)
	}
	r := &reconciler{
		comparison:      compare(copies, v.lease),
		copies:          copies,
		view:            v,
		now:             now,
		joinRequestedAt: map[joinKey]clock.Time{},
	}
	r.answered = filter(r.nonForeign, func(n *node) bool { return n.reachable() && v.listedTwice(&v.nodes[n.index]) == nil })
	for _, n := range r.answered {
		r.list = append(r.list, n.incarnation)
	}
	slices.Sort(r.list)
	r.allAnswered = len(r.answered) == r.size
	r.confirmed = r.allAnswered && sameAsLastProbe
	return r
}

// reconcile returns the markers that the steps have changed, by node.
func (r *reconciler) reconcile() map[int]script.Marker {
	r.runSteps()
	writes := map[int]script.Marker{}
	for i, edited := range r.copies {
		if !reflect.DeepEqual(edited.Marker, r.view.nodes[i].Marker) {
			writes[i] = edited.Marker
		}
	}
	return writes
}

func (r *reconciler) runSteps() {
	// Rule: upgrade/waits-for-old-clients
	if r.oldClientsError() != nil {
		return
	}
	r.upgradeNodes()

	// An incarnation that has come back must not pass for having been there all along.
	rolledBack := filter(r.answered, r.hasOutdatedData)
	for _, n := range rolledBack {
		n.reincarnate()
	}
	if len(rolledBack) > 0 {
		return // the comparison is out of date
	}

	// Rule: list/foreign-node-is-taken-back
	r.takeOverForeignNodes()
	fixed := r.fixNumberOfShards()
	if !fixed {
		return
	}
	if r.lease == 0 {
		agreed := r.agreeOnLease()
		if !agreed {
			return
		}
	}
	r.bootstrapLatches()
	r.waiveQuarantines()
	r.setQuarantineEnds()
	r.changeMembers()
}

// pause returns the time until something is due on a node, or a third of a lease.
func (r *reconciler) pause() time.Duration {
	pause := r.lease / 3
	isFirstStart := all(r.answered, (*node).inFirstQuarantine)
	if isFirstStart {
		pause = min(pause, initPoll)
	}
	for _, n := range slices.Concat(r.answered, filter(r.foreign, (*node).reachable)) {
		for _, due := range n.dueTimes(r.lease) {
			if due > n.now {
				pause = min(pause, n.localTime(due).Sub(r.now)+time.Millisecond)
			}
		}
	}
	return max(pause, time.Millisecond)
}

// dueTimes returns when each wait that the node's marker records is over.
func (n *node) dueTimes(lease time.Duration) []clock.NodeTime {
	times := []clock.NodeTime{n.QuarantineEnd}
	for _, request := range n.JoinRequests {
		times = append(times, request.At.Add(lease))
	}
	if n.Replacement != nil {
		times = append(times, n.Replacement.At.Add(lease), n.Replacement.At.Add(timeToEnterService(lease)))
	}
	return times
}
