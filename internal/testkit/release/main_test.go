package release

import (
	"flag"
	"fmt"
	"log"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

const released = "testdata/0bb8932/"

func TestMain(m *testing.M) {
	logging.Disable()
	// The tests mostly wait for leases to pass. The command line still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m)
}

// connect takes a whole configuration, because these tests list only some of a site's nodes.
func connect(t *testing.T, cfg node.Config) *node.Group {
	t.Helper()
	g := site.Value(node.Connect(site.Context(t), cfg))(t)
	t.Cleanup(func() { site.Must(t, g.Close()) })
	return g
}

func awaitStatus(t *testing.T, g *node.Group, what string, holds func(node.Status) bool) {
	t.Helper()
	site.Eventually(t, what, func() error {
		status := site.Value(g.Status(site.Context(t)))(t)
		if !holds(status) {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
}

func awaitFullService(t *testing.T, g *node.Group) {
	t.Helper()
	awaitStatus(t, g, "every node is in service", allInService)
}

func allInService(status node.Status) bool { return status.Spare == (len(status.Nodes)-1)/2 }
