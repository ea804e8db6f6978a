package properties

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

// lease is the namespace's lease, and the scale of everything that is drawn.
const lease = time.Second

// defaultSize is the only size of cluster that runs without a flag.
const defaultSize = 3

var (
	schedules = flag.Int("schedules", 0, "how many schedules to run, over all properties and cluster sizes")
	each      = flag.Int("each", 0, "run so many schedules of each property and size, instead of a share of -schedules")
)

var (
	// allFaults adds to the default ones.
	allFaults = []proptest.Fault{proptest.Jitter, proptest.Flaky, proptest.FillNode, proptest.CrashClient}
	// linkFaults leave the nodes to a property that breaks them itself.
	linkFaults = []proptest.Fault{
		proptest.PauseClient, proptest.Cut, proptest.Stall, proptest.StallReplies, proptest.BlackHole, proptest.Delay,
		proptest.Duplicate, proptest.DropReplies, proptest.DropPushes, proptest.HoldRequest, proptest.Jitter, proptest.Flaky,
	}
	// mildFaults keep no client from any node.
	mildFaults = []proptest.Fault{proptest.Duplicate, proptest.DropPushes, proptest.Jitter}
)

// A property is a workload, and the faults under which it must hold.
type property struct {
	name     string
	workload func(*proptest.Run)
	shares   shares
	options  proptest.Options
}

// shares gives each cluster size its part of the schedules.
type shares map[int]int

var properties = []property{
	{"lock", lockProperty, shares{1: 2, 3: 4, 5: 2}, proptest.Options{MoreFaults: allFaults, Configure: drawLease}},
	{"wiped", lockProperty, shares{1: 4, 3: 4, 5: 1}, proptest.Options{MoreFaults: allFaults, WipeAny: true}},
	{"undeclared", lockProperty, shares{1: 2, 3: 3, 5: 1}, proptest.Options{MoreFaults: allFaults, WipeAny: true, Undeclared: true}},
	{"shutdown", shutdownProperty, shares{1: 1, 3: 2}, proptest.Options{MoreFaults: allFaults, Configure: drawLease}},
	{"contention", contentionProperty, shares{3: 8, 5: 1}, proptest.Options{Faults: linkFaults, MaxFaults: 1}},
	{"sharing", sharingProperty, shares{1: 2, 3: 5, 5: 1}, proptest.Options{MoreFaults: allFaults, WipeAny: true}},
	{"order", orderProperty, shares{1: 1, 3: 3}, proptest.Options{Faults: []proptest.Fault{proptest.Duplicate}}},
	{"bare-majority", bareMajorityProperty, shares{1: 2, 3: 9, 5: 2}, proptest.Options{Faults: linkFaults, MaxFaults: 1}},
	{"bare-majority-30s", bareMajorityProperty, shares{3: 2}, proptest.Options{Faults: linkFaults, MaxFaults: 1, Lease: 30 * time.Second}},
	{"long-hold", longHoldProperty, shares{3: 3, 5: 1}, proptest.Options{Faults: mildFaults, MaxFaults: 2, Duration: 6 * lease}},

	{"history", historyProperty, shares{1: 4, 3: 6, 5: 2}, proptest.Options{MoreFaults: allFaults, Configure: drawLease}},
	{"barrier", barrierProperty, shares{1: 2, 3: 3, 5: 1}, proptest.Options{MoreFaults: allFaults, Configure: drawLease}},
	{"expiry", expiryProperty, shares{1: 2, 3: 4, 5: 1}, proptest.Options{MoreFaults: allFaults, Configure: drawLease}},
	{"waking", wakingProperty, shares{1: 1, 3: 2, 5: 1}, proptest.Options{MoreFaults: allFaults}},
	{"latch-races", latchRacesProperty, shares{3: 6, 5: 1}, proptest.Options{Faults: linkFaults, MaxFaults: 1}},
	{"rival-creators", rivalCreatorsProperty, shares{3: 3}, proptest.Options{Faults: linkFaults, MaxFaults: 1}},

	{"doall", doAllProperty, shares{1: 1, 3: 1}, proptest.Options{MoreFaults: allFaults, WipeAny: true}},
	{"once", onceProperty, shares{1: 1, 3: 2, 5: 1}, proptest.Options{MoreFaults: allFaults}},
	{"election", electionProperty, shares{1: 1, 3: 2, 5: 1}, proptest.Options{MoreFaults: allFaults, WipeAny: true}},
	{"semaphore", semaphoreProperty, shares{1: 1, 3: 2, 5: 1}, proptest.Options{MoreFaults: allFaults, WipeAny: true}},

	{"many-groups", manyGroupsProperty, shares{1: 1, 3: 1}, proptest.Options{MoreFaults: allFaults, Configure: drawLease, Clients: 8, MaxFaults: 20}},
	{"pipelines", pipelinesProperty, shares{1: 1, 3: 2}, proptest.Options{MoreFaults: allFaults, MaxFaults: 12}},
	{"short-lived", shortLivedProperty, shares{1: 1, 3: 3, 5: 1}, proptest.Options{MoreFaults: allFaults}},
	{"wrong-list", wrongListProperty, shares{3: 3, 5: 1}, proptest.Options{Faults: mildFaults, MaxFaults: 3, Clients: 2}},
	{"replacement", replacementProperty, shares{3: 2, 5: 1}, proptest.Options{Faults: linkFaults, MaxFaults: 6}},
	{"shards", shardsProperty, shares{3: 2, 5: 1}, proptest.Options{Faults: linkFaults, MaxFaults: 6}},
	{"rival-shards", rivalShardsProperty, shares{3: 2}, proptest.Options{Faults: mildFaults, MaxFaults: 2, Clients: 3, Duration: 6 * lease}},
	{"overlap", overlapProperty, shares{3: 3, 5: 1}, proptest.Options{Faults: mildFaults, MaxFaults: 2, Clients: 2, Duration: 8 * lease}},
}

func TestMain(m *testing.M) {
	flag.Parse()
	// Options.MaxSchedules cuts this down to each property's share.
	if err := flag.Set("rapid.checks", strconv.Itoa(cmp.Or(*each, schedulesFor(largestShare())))); err != nil {
		log.Fatal(err)
	}
	// The heap is tiny and all garbage, so the default would collect all the time.
	debug.SetGCPercent(1000)
	logging.Disable()
	goleak.VerifyTestMain(m)
}

func largestShare() (largest int) {
	for _, p := range properties {
		for _, share := range p.shares {
			largest = max(largest, share)
		}
	}
	return largest
}

// schedulesFor rounds up, so that every property runs.
func schedulesFor(share int) int {
	total := 0
	for _, p := range properties {
		for _, share := range p.shares {
			total += share
		}
	}
	return max(1, (*schedules*share+total-1)/total)
}

// isSearch reports whether a flag asks for more than one schedule of each property,
// or for the replay of one.
func isSearch() (asked bool) {
	flag.Visit(func(f *flag.Flag) {
		asked = asked || slices.Contains([]string{"schedules", "each", "rapid.seed", "rapid.failfile"}, f.Name)
	})
	return asked
}

// TestProperty checks the guarantees that each property names. For all of them,
// the runner adds liveness once faults heal, and that Close leaves no goroutine
// or socket (G4); its faults include those of G5.
func TestProperty(t *testing.T) {
	for _, p := range properties {
		for nodes, share := range p.shares {
			if !isSearch() && nodes != defaultSize {
				continue
			}
			t.Run(fmt.Sprintf("%s/%d", p.name, nodes), func(t *testing.T) {
				t.Parallel()
				o := p.options
				o.Nodes = nodes
				o.Lease = cmp.Or(o.Lease, lease)
				o.Duration = cmp.Or(o.Duration, 3*o.Lease)
				o.Patience = 60 * o.Lease
				o.MaxSchedules = cmp.Or(*each, schedulesFor(share))
				proptest.Check(t, o, p.workload)
			})
		}
	}
}

func drawLease(r *proptest.Run, client int, cfg *node.Config) {
	if client > 0 {
		cfg.Lease = oneOf(r.Rapid, lease, lease, lease*3/4, lease/2)
		r.Logf("client %d has a lease of %v", client, cfg.Lease)
	}
}
