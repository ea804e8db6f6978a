package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A cost is what a stretch of a scenario took.
type cost struct {
	elapsed   time.Duration
	clientCPU time.Duration
	spent     usage // by all nodes together
	nodes     int
}

func (c cost) plus(other cost) cost {
	return cost{
		elapsed:   c.elapsed + other.elapsed,
		clientCPU: c.clientCPU + other.clientCPU,
		spent:     c.spent.plus(other.spent),
		nodes:     other.nodes,
	}
}

func (c cost) perSecond(amount float64) float64 { return amount / c.elapsed.Seconds() }

// nodeCPU is the share of a core that one node used.
func (c cost) nodeCPU() float64 { return c.perSecond(c.spent.cpu.Seconds()) / float64(c.nodes) }

// nodeBytes is what one node received and sent in a second.
func (c cost) nodeBytes() float64 { return c.perSecond(float64(c.spent.bytes())) / float64(c.nodes) }

// nodeCalls is how many script calls one node ran in a second.
func (c cost) nodeCalls() float64 {
	return c.perSecond(float64(c.spent.scriptCalls)) / float64(c.nodes)
}

func (c cost) microsecondsPerCall() float64 {
	return float64(c.spent.scriptTime.Microseconds()) / float64(c.spent.scriptCalls)
}

var phaseTitles = []string{
	"Phase", "Seconds", "Client, % of a core", "Node, % of a core", "Node, KB/s", "Node, script calls/s", "µs a call",
}

func (f *fleet) reportPhase(name string, c cost) {
	f.outcome.Phases = append(f.outcome.Phases, []string{
		name,
		number(c.elapsed.Seconds()),
		number(100 * c.perSecond(c.clientCPU.Seconds())),
		number(100 * c.nodeCPU()),
		number(c.nodeBytes() / 1e3),
		number(c.nodeCalls()),
		number(c.microsecondsPerCall()),
	})
}

func (f *fleet) costOf(ctx context.Context, work func() error) (cost, error) {
	before, err := f.nodes.usage(ctx)
	if err != nil {
		return cost{}, err
	}
	start := time.Now()
	clientBefore := ownCPU()
	workErr := work()
	c := cost{elapsed: time.Since(start), clientCPU: ownCPU() - clientBefore, nodes: len(f.nodes)}
	after, err := f.nodes.usage(ctx)
	c.spent = after.minus(before)
	return c, errors.Join(workErr, err)
}

// phase runs work, and reports its cost under name.
func (f *fleet) phase(ctx context.Context, name string, work func() error) (cost, error) {
	c, err := f.costOf(ctx, work)
	if err != nil {
		return c, fmt.Errorf("%s: %w", name, err)
	}
	f.reportPhase(name, c)
	return c, nil
}

// observe is a phase in which the caller does nothing, after a warm-up that is not measured.
func (f *fleet) observe(ctx context.Context, name string, warmUp, window time.Duration) (cost, error) {
	if err := f.sleep(ctx, warmUp); err != nil {
		return cost{}, err
	}
	return f.phase(ctx, name, func() error { return f.sleep(ctx, window) })
}

// A throughput is a rate of operations, with what it cost.
type throughput struct {
	cost
	rate float64
}

// observeRate is observe for goroutines that count their operations in done.
func (f *fleet) observeRate(
	ctx context.Context, name string, warmUp, window time.Duration, done *atomic.Int64,
) (throughput, error) {
	if err := f.sleep(ctx, warmUp); err != nil {
		return throughput{}, err
	}
	var operations int64
	c, err := f.phase(ctx, name, func() error {
		before := done.Load()
		err := f.sleep(ctx, window)
		operations = done.Load() - before
		return err
	})
	return throughput{cost: c, rate: c.perSecond(float64(operations))}, err
}

// nodeMicroseconds is one node's CPU time for each operation.
func (t throughput) nodeMicroseconds() float64 { return 1e6 * t.nodeCPU() / t.rate }
