package properties

import (
	"flag"
	"fmt"
	"log"
	"runtime/debug"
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

var schedules = flag.Int("schedules", 120, "how many schedules to run, over all properties and cluster sizes")

var (
	clusterSizes = []int{1, 3, 5}
	properties   = map[string]func(*proptest.Run){
		"lock":    lockProperty,
		"history": historyProperty,
		"barrier": barrierProperty,
		"expiry":  expiryProperty,
	}
)

func TestMain(m *testing.M) {
	flag.Parse()
	shards := len(clusterSizes) * len(properties)
	if err := flag.Set("rapid.checks", strconv.Itoa((*schedules+shards-1)/shards)); err != nil {
		log.Fatal(err)
	}
	// The heap is tiny and all garbage, so the default would collect all the time.
	debug.SetGCPercent(1000)
	logging.Disable()
	goleak.VerifyTestMain(m)
}

// TestProperty checks the guarantees that each property names. For all of them,
// the runner adds liveness once faults heal, and that Close leaves no goroutine
// or socket (G4); its faults include those of G5.
func TestProperty(t *testing.T) {
	for name, property := range properties {
		for _, nodes := range clusterSizes {
			t.Run(fmt.Sprintf("%s/%d", name, nodes), func(t *testing.T) {
				t.Parallel()
				proptest.Check(t, proptest.Options{
					Nodes: nodes, Lease: lease, Duration: 3 * lease, Patience: 60 * lease, Configure: drawLease,
				}, property)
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
