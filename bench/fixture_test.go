package main

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"testing"
	"time"

	"github.com/quorate/quorate/node"
)

// defaultLease leaves the choice to the library.
const defaultLease = 0

var defaultNodeCounts = []int{1, 3, 5}

// A fixture is new servers, and a group on them. Closing the group ends whatever a
// benchmark leaves open.
type fixture struct {
	nodes  nodes
	config node.Config
	group  *node.Group
}

// A matrix lists the sub-benchmarks of a feature, such as nodes=3/leases=200.
// Most have one size and ten times that, to show what does not scale.
type matrix struct {
	nodes []int // defaultNodeCounts if it is nil
	lease time.Duration
	unit  string // what a size counts
	sizes []int
}

func (m matrix) run(b *testing.B, benchmark func(b *testing.B, f *fixture, size int)) {
	nodeCounts := m.nodes
	if nodeCounts == nil {
		nodeCounts = defaultNodeCounts
	}
	for _, nodeCount := range nodeCounts {
		for _, size := range m.sizes {
			b.Run(fmt.Sprintf("nodes=%d/%s=%d", nodeCount, m.unit, size), func(b *testing.B) {
				benchmark(b, newFixture(b, nodeCount, m.lease), size)
			})
		}
	}
}

func newFixture(b *testing.B, nodeCount int, lease time.Duration) *fixture {
	started, err := startNodes(nodeCount)
	b.Cleanup(started.close)
	check(b, err)
	f := &fixture{nodes: started, config: node.Config{Addrs: started.addrs(), Lease: lease}}
	check(b, node.Init(b.Context(), f.config))
	f.group = f.connect(b)
	b.Cleanup(func() { check(b, f.group.Close()) })
	return f
}

func (f *fixture) connect(b *testing.B) *node.Group {
	group, err := node.Connect(b.Context(), f.config)
	check(b, err)
	return group
}

// check runs in timed code, so it calls b.Helper, which walks the stack, only on failure.
func check(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// untimed runs a step inside b.Loop that is not to be measured.
func untimed(b *testing.B, step func()) {
	b.StopTimer()
	step()
	b.StartTimer()
}

// inParallel calls step n times, from enough goroutines to fill the batches.
func inParallel(b *testing.B, n int, step func(i int) error) {
	b.Helper()
	check(b, forEach(n, batchFillers, step))
}

func await(b *testing.B, what string, holds func() bool) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	if err := until(ctx, func() (bool, error) { return holds(), nil }); err != nil {
		b.Fatalf("waiting until %s: %v", what, err)
	}
}

func (f *fixture) usage(b *testing.B) usage {
	spent, err := f.nodes.usage(b.Context())
	check(b, err)
	return spent
}

// measureIdleCost reports what the client and the nodes spend while the caller does
// nothing. Each iteration lasts for window.
func (f *fixture) measureIdleCost(b *testing.B, window time.Duration) {
	runtime.GC() // the set-up's garbage does not count
	before := f.usage(b)
	clientBefore := ownCPU()
	for b.Loop() {
		time.Sleep(window)
	}
	clientCPU := ownCPU() - clientBefore
	after := f.usage(b)

	seconds := b.Elapsed().Seconds()
	b.ReportMetric(0, "ns/op") // hides it
	b.ReportMetric(100*clientCPU.Seconds()/seconds, "client-%core")
	b.ReportMetric(100*(after.cpu-before.cpu).Seconds()/seconds, "servers-%core")
	b.ReportMetric(float64(after.receivedBytes-before.receivedBytes)/seconds, "sent-B/s")
}

func wantItems[T any](b *testing.B, list iter.Seq2[T, error], want int) {
	listed := 0
	for _, err := range list {
		check(b, err)
		listed++
	}
	if listed != want {
		b.Fatalf("listed %d of %d", listed, want)
	}
}
