package properties

import (
	"time"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

// pipelinesProperty makes its calls on locks and latches amid pings that fill a batch each.
// So they go out in pipelines, and the faults strike between their batches.
func pipelinesProperty(r *proptest.Run) {
	const callsEach = 4
	parties := startParties(r)
	checker := newLockCheckers(r, 1)[0]
	counters := newCounters(2)
	for _, p := range parties {
		for range callsEach {
			after := drawPause(r.Rapid, 3*lease)
			timeout := drawTimeout(r.Rapid)
			t := oneOf(r.Rapid, counters...)
			v := drawVisit(r.Rapid, time.Millisecond)
			r.Go(func() {
				sleep(r.Context(), after)
				c := p.caller("amid pings")
				r.Go(func() { fillPipelines(r, c.group) })
				r.Go(func() { c.at(checker).visit(v) })
				t.arrive(c, timeout)
			})
		}
	}
	finishVisits(r, parties, []*lockChecker{checker})
	awaitCleanNodes(r, parties[0])
	for _, t := range counters {
		t.arrive(parties[0].caller("at last"), never)
	}
}

// fillPipelines gives each node two full batches in each of the next few round trips.
func fillPipelines(r *proptest.Run, g *node.Group) {
	const (
		roundTrips = 6
		roundTrip  = 500 * time.Microsecond
	)
	ping := script.Ping().Call
	ping.Weight = script.MaxWeight
	for range roundTrips {
		for _, n := range quorum.GroupOf(g).Nodes {
			for range 2 {
				_ = n.Post(&quorum.Request{Call: ping, Deliver: func(quorum.Response) {}}) // the group may be closed
			}
		}
		sleep(r.Context(), roundTrip)
	}
}
