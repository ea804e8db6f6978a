package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

const (
	connectionsPerNode = 2
	spareFiles         = 200
	// connectors is how many groups connect at once.
	connectors = 16
	// scriptLimit is the longest that a script call should keep a node from its other users.
	scriptLimit = 5 * time.Millisecond
)

// A fleet is what a scenario runs on. Its groups last until the process exits.
type fleet struct {
	scenarioJob
	nodes       nodes
	config      node.Config
	bystander   *node.Group // its lease shows whether the load harms those who have no part in it
	leasesLost  atomic.Int64
	slowScripts []time.Duration
	outcome     outcome
}

// startFleet returns a fleet whose nodes must be closed, also with an error.
func startFleet(ctx context.Context, s scenario, job scenarioJob) (*fleet, error) {
	f := &fleet{scenarioJob: job, outcome: outcome{Name: s.name}}
	nodeCount, err := nodesThatFit(job.Nodes, job.scale(s.groups))
	if err != nil {
		return f, err
	}
	f.outcome.Nodes = nodeCount
	f.nodes, err = startNodes(nodeCount)
	if err != nil {
		return f, err
	}
	f.config = node.Config{Addrs: f.nodes.addrs(), Lease: s.lease, Observer: node.Observer{LeaseEnded: f.leaseEnded}}
	if err := node.Init(ctx, f.config); err != nil {
		return f, err
	}
	_, err = f.nodes.takeSlowScripts(ctx) // leaves out the script's compilation
	if err != nil {
		return f, err
	}
	f.bystander, err = connectWithLease(ctx, f.config)
	return f, err
}

// connectWithLease returns a group that holds a lock which no load uses.
func connectWithLease(ctx context.Context, config node.Config) (*node.Group, error) {
	group, err := node.Connect(ctx, config)
	if err != nil {
		return nil, err
	}
	_, err = rwlock.New(group, rand.Text()).Lock(ctx)
	return group, err
}

// nodesThatFit returns the wanted number of nodes if this process may open enough files, or else one.
func nodesThatFit(wanted, groups int) (int, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, err
	}
	files := func(nodes int) uint64 { return uint64(nodes*groups*connectionsPerNode + spareFiles) }
	switch {
	case files(wanted) <= limit.Cur:
		return wanted, nil
	case files(1) <= limit.Cur:
		return 1, nil
	}
	return 0, fmt.Errorf("%d groups need %d open files, and the limit is %d: raise `ulimit -n`, or lower -size",
		groups, files(1), limit.Cur)
}

func (f *fleet) leaseEnded(_ string, _ bool, _ time.Duration, err error) {
	if err != nil && !errors.Is(err, node.ErrClosed) {
		f.leasesLost.Add(1)
	}
}

func (f *fleet) connect(ctx context.Context) (*node.Group, error) { return node.Connect(ctx, f.config) }

func (f *fleet) connectMany(ctx context.Context, count int) ([]*node.Group, error) {
	groups := make([]*node.Group, count)
	return groups, forEach(count, connectors, func(i int) (err error) {
		groups[i], err = f.connect(ctx)
		return err
	})
}

// distantConfig adds delay to each round trip to the last few nodes.
func (f *fleet) distantConfig(ctx context.Context, distantNodes int, delay time.Duration) (node.Config, error) {
	config := f.config
	config.Addrs = f.nodes.addrs()
	link, err := startRelay(ctx, delay)
	if err != nil {
		return config, err
	}
	for i := len(f.nodes) - distantNodes; i < len(f.nodes); i++ {
		config.Addrs[i], err = link.front(ctx, config.Addrs[i])
		if err != nil {
			return config, err
		}
	}
	return config, nil
}

// sleep lasts d at the default -duration.
func (f *fleet) sleep(ctx context.Context, d time.Duration) error {
	return clock.Sleep(ctx, f.scaleTime(d))
}

// pauseNodes freezes all nodes for d.
func (f *fleet) pauseNodes(ctx context.Context, d time.Duration) error {
	err := f.collectSlowScripts(ctx)
	for _, n := range f.nodes {
		err = errors.Join(err, n.Pause())
	}
	err = errors.Join(err, clock.Sleep(ctx, d))
	for _, n := range f.nodes {
		err = errors.Join(err, n.Resume())
	}
	slow, slowErr := f.nodes.takeSlowScripts(ctx)
	wasFrozen := func(call time.Duration) bool { return call >= d }
	f.slowScripts = append(f.slowScripts, slices.DeleteFunc(slow, wasFrozen)...)
	return errors.Join(err, slowErr)
}

func (f *fleet) collectSlowScripts(ctx context.Context) error {
	slow, err := f.nodes.takeSlowScripts(ctx)
	f.slowScripts = append(f.slowScripts, slow...)
	return err
}

// report adds a figure that has no target.
func (f *fleet) report(what string, value float64) { f.reportAgainst(what, value, target{}) }

func (f *fleet) reportAgainst(what string, value float64, t target) {
	f.outcome.Figures = append(f.outcome.Figures, []string{what, number(value), t.String(), t.mark(value)})
}

// reportHealth adds the figures that every scenario has. They cover its set-up too.
func (f *fleet) reportHealth(ctx context.Context) error {
	f.reportAgainst("leases lost", float64(f.leasesLost.Load()), atMost(0))
	total, err := f.nodes.usage(ctx)
	if err := errors.Join(err, f.collectSlowScripts(ctx)); err != nil {
		return err
	}
	tooLong := slices.DeleteFunc(slices.Clone(f.slowScripts), func(d time.Duration) bool { return d <= scriptLimit })
	what := fmt.Sprintf("longest script call, ms (%d of %d above %v)", len(tooLong), total.scriptCalls, scriptLimit)
	f.reportAgainst(what, milliseconds(percentile(f.slowScripts, 100)), atMost(milliseconds(scriptLimit)))
	return nil
}
