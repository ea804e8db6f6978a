package node_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

const (
	// These times are a bubble's, so they do not depend on the machine's speed. Each
	// second there costs CPU time for probes and retries, hence the lease of 10 s.
	lease       = 10 * time.Second
	aboutALease = lease + 3*time.Second // leaves room for drift and for retries
	promptly    = 2 * time.Second       // before any renewal is due

	libraryLease = 30 * time.Second // the default
	shortLease   = 2 * time.Second  // short enough to wait out in real time; see also steadyLease
	longLease    = time.Hour        // for tests that must pass without any lease running out

	hashKey      = "{quorate}:state"
	secret       = "hunter2-s3cret"
	inQuarantine = "in quarantine" // as errors and log records word it
)

const (
	nodeA = iota
	nodeB
	nodeC
	nodeD
)

var clusterSizes = map[string]int{"1 node": 1, "3 nodes": 3, "5 nodes": 5}

// sample returns the cases, or with -short only the middle one by name. The race detector
// makes simulated nodes seven times as slow, and finds little in the others that is new.
func sample[C any](cases map[string]C) map[string]C {
	if !testing.Short() {
		return cases
	}
	names := slices.Sorted(maps.Keys(cases))
	middle := names[len(names)/2]
	return map[string]C{middle: cases[middle]}
}

// inParallel runs a subtest for each case, in real time.
func inParallel[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	t.Helper()
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// inBubbles runs a subtest for each case, on a fake clock. They run beside each
// other, but not beside the tests in real time, which they would starve.
func inBubbles[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	t.Helper()
	for name, c := range sample(cases) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(t, c) })
		})
	}
}

// inBubblesOfEachSize is inBubbles, with each case on 1, 3 and 5 nodes.
func inBubblesOfEachSize[C any](t *testing.T, cases map[string]C, test func(t *testing.T, nodes int, c C)) {
	t.Helper()
	for name, nodes := range sample(clusterSizes) {
		t.Run(name, func(t *testing.T) {
			inBubbles(t, cases, func(t *testing.T, c C) { test(t, nodes, c) })
		})
	}
}

// undeclared makes a new site's nodes like new servers, which nobody has declared.
func undeclared(s *site.Site) *site.Site {
	proptest.Undeclared(s)
	return s
}

func emptyNodes(t *testing.T, nodes int) *site.Site {
	t.Helper()
	return undeclared(site.New(t, site.Options{Nodes: nodes, Lease: lease}))
}

// withClocks returns a site whose first nodes have the given clocks.
func withClocks(t *testing.T, nodes int, clocks ...proptest.Clock) *site.Site {
	t.Helper()
	cluster := proptest.Simulated(t, nodes, clocks...)
	return &site.Site{Cluster: cluster, T: t, Options: site.Options{Nodes: nodes, Lease: lease}}
}

// withSpares returns a site whose first few nodes are declared, and a list of those.
// The others are empty servers that a wrong list may name.
func withSpares(t *testing.T, members, spares int) (*site.Site, adjustment) {
	t.Helper()
	s := site.New(t, site.Options{Nodes: members + spares, Lease: lease})
	for i := range spares {
		s.Flush(members + i)
	}
	return s, func(cfg *node.Config) { cfg.Addrs = cfg.Addrs[:members] }
}

// firstNodes does something to the nodes 0 to count-1.
func firstNodes(s *site.Site, count int, do func(*site.Site, int)) {
	for i := range count {
		do(s, i)
	}
}

// cutOff returns a new client that cannot reach the given nodes.
func cutOff(s *site.Site, nodes ...int) *proptest.Client {
	client := s.NewClient()
	for _, i := range nodes {
		client.Link(i).Cut()
	}
	return client
}

// farAway returns a new client whose round trips are so long that one visit cannot do much.
func farAway(s *site.Site) *proptest.Client {
	client := s.NewClient()
	for i := range s.Addrs() {
		client.Link(i).Delay(15*time.Millisecond, 15*time.Millisecond)
	}
	return client
}

type adjustment = func(*node.Config)

func inNamespace(name string) adjustment { return func(cfg *node.Config) { cfg.Namespace = name } }

// listing makes a group use only the given nodes of its site.
func listing(nodes ...int) adjustment {
	return func(cfg *node.Config) {
		all := cfg.Addrs
		cfg.Addrs = nil
		for _, i := range nodes {
			cfg.Addrs = append(cfg.Addrs, all[i])
		}
	}
}

// configOf returns the configuration with which a new process would join.
func configOf(s *site.Site, adjust ...adjustment) node.Config {
	return configOver(s, s.NewClient(), adjust...)
}

// configOver is configOf over the links of a client.
func configOver(s *site.Site, client *proptest.Client, adjust ...adjustment) node.Config {
	cfg := client.Config()
	cfg.Lease = s.Options.Lease
	for _, change := range adjust {
		change(&cfg)
	}
	return cfg
}

func initialize(s *site.Site, adjust ...adjustment) {
	s.T.Helper()
	mustInit(s.T, configOf(s, adjust...))
}

func mustInit(t *testing.T, cfg node.Config) {
	t.Helper()
	site.Must(t, tryInit(t, cfg))
}

func tryInit(t *testing.T, cfg node.Config) error {
	return despiteStalls(func() error { return node.Init(site.Context(t), cfg) })
}

func tryConnect(ctx context.Context, cfg node.Config) (*node.Group, error) {
	return valueDespiteStalls(func() (*node.Group, error) { return node.Connect(ctx, cfg) })
}

// joinInService starts a process, and waits until all its nodes are in service.
func joinInService(s *site.Site, adjust ...adjustment) *site.Process {
	s.T.Helper()
	p := s.Join(adjust...)
	awaitService(s.T, p.Group)
	return p
}

func connect(t *testing.T, cfg node.Config) *node.Group {
	t.Helper()
	g := site.Value(tryConnect(site.Context(t), cfg))(t)
	t.Cleanup(func() { site.Must(t, g.Close()) })
	return g
}

// refusal returns the error of a Connect that must fail.
func refusal(t *testing.T, cfg node.Config) error {
	t.Helper()
	g, err := tryConnect(site.Context(t), cfg)
	if err == nil {
		site.Must(t, g.Close())
		t.Fatal("Connect succeeded")
	}
	return err
}

// visit is a short-lived client: it connects, makes one call, and closes.
func visit(t *testing.T, cfg node.Config, call func(*node.Group) error) error {
	t.Helper()
	g, err := node.Connect(site.Context(t), cfg)
	if err != nil {
		return err
	}
	defer func() { site.Must(t, g.Close()) }()
	return call(g)
}

// background runs f, and returns a function that waits for its result.
func background(t *testing.T, f func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	wait := sync.OnceValue(func() error { return <-result })
	t.Cleanup(func() { _ = wait() }) // t.Context has ended by then
	return wait
}
