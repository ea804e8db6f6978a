package latch_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

const (
	// roomyLease outlasts the stalls of a loaded machine.
	roomyLease = 5 * time.Second
	// shortLease is for tests that wait for a quarantine or a sweep.
	shortLease = time.Second
	// testTimeout bounds a whole test. It only turns a hang into a failure.
	testTimeout = 3 * time.Minute
)

var (
	simulated   = site.Options{Lease: roomyLease}
	sweeping    = site.Options{Lease: shortLease}
	quiet       = site.Options{Lease: time.Minute} // no maintenance gets between calls that gather
	realServers = site.Options{Lease: roomyLease, Real: true}
)

// A fixture is a site with the calls and assertions of a latch.
type fixture struct {
	*site.Site
	ctx context.Context
}

// A party is a process with the calls of a latch.
type party struct {
	*site.Process
	fixture *fixture
}

// newFixture returns once every node is in service, so that any minority may fail.
func newFixture(s *site.Site) *fixture {
	s.T.Helper()
	s.AwaitFullService()
	return &fixture{Site: s, ctx: site.Within(s.T, testTimeout)}
}

// run runs a parallel test, in a bubble unless the servers are real.
func run(t *testing.T, opts site.Options, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	site.Run(t, opts, func(t *testing.T, s *site.Site) { test(t, newFixture(s)) })
}

// runWithAddrsAndClients is run for both ways to connect.
func runWithAddrsAndClients(t *testing.T, opts site.Options, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	site.RunWithAddrsAndClients(t, opts, func(t *testing.T, s *site.Site) { test(t, newFixture(s)) })
}

func (s *fixture) join(adjust ...func(*node.Config)) party {
	s.T.Helper()
	return party{Process: s.Join(adjust...), fixture: s}
}

// setSizes returns the size of each set of ids that a node stores.
func (s *fixture) setSizes(node int) (sizes []int) {
	s.T.Helper()
	keys, err := s.Admin(node).Keys(s.ctx, "{quorate}:set:*").Result()
	site.Must(s.T, err)
	for _, key := range keys {
		size, err := s.Admin(node).ZCard(s.ctx, key).Result()
		site.Must(s.T, err)
		sizes = append(sizes, int(size))
	}
	return sizes
}

// statistic returns a number from a node's INFO.
func (s *fixture) statistic(node int, section, field string) float64 {
	s.T.Helper()
	info := s.Admin(node).InfoMap(s.ctx, section)
	site.Must(s.T, info.Err())
	n, err := strconv.ParseFloat(info.Item(section, field), 64)
	site.Must(s.T, err)
	return n
}

func (p party) create(name string, count int, opts ...latch.Option) *latch.Latch {
	p.fixture.T.Helper()
	return p.made(latch.New(p.fixture.ctx, p.Group, name, count, opts...))
}

func (p party) createNamed(name string, ids []string, opts ...latch.Option) *latch.Latch {
	p.fixture.T.Helper()
	return p.made(latch.NewNamed(p.fixture.ctx, p.Group, name, ids, opts...))
}

func (p party) createOpen(name string, opts ...latch.Option) *latch.Latch {
	p.fixture.T.Helper()
	return p.made(latch.NewOpen(p.fixture.ctx, p.Group, name, opts...))
}

func (p party) attach(name string) *latch.Latch {
	p.fixture.T.Helper()
	return p.made(latch.Attach(p.fixture.ctx, p.Group, name))
}

func (p party) made(l *latch.Latch, err error) *latch.Latch {
	p.fixture.T.Helper()
	site.Must(p.fixture.T, err)
	return l
}

func (p party) list() (all []latch.Info) {
	p.fixture.T.Helper()
	for info, err := range latch.List(p.fixture.ctx, p.Group) {
		site.Must(p.fixture.T, err)
		all = append(all, info)
	}
	return all
}

// numbered returns n ids, in sorted order.
func numbered(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("id-%07d", i)
	}
	return ids
}

// stores reports whether a node has any record of a latch.
func (s *fixture) stores(node int, name string) bool {
	s.T.Helper()
	stored, err := s.Admin(node).HExists(s.ctx, "{quorate}:state", "c:"+name).Result()
	site.Must(s.T, err)
	return stored
}

// awaitEverywhere returns once the slowest node has accepted a latch too.
func (s *fixture) awaitEverywhere(name string) {
	s.T.Helper()
	observer := s.join()
	defer observer.Leave()
	for node := range s.Addrs() {
		site.Eventually(s.T, "every node has "+name, func() bool {
			reply, err := quorum.AskNode(s.ctx, quorum.GroupOf(observer.Group), node, record.Get(name))
			return err == nil && reply.Value.Exists()
		})
	}
}
