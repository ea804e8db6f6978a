package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

const (
	neighbourGroups = 1000
	sweepLease      = time.Second
)

func init() {
	scenarios = append(scenarios, scenario{
		name:   "fleet-latch-beside",
		about:  "a latch opens beside 1,000 groups, idle and then watching other latches, against alone",
		groups: neighbourGroups,
		run:    openBesideOthers,
	}, scenario{
		name:  "fleet-latch-distant",
		about: "latches at 40 ms round trips, in an open loop, against loopback and at twice the peak load",
		run:   openAtDistance,
	}, scenario{
		name:  "fleet-sweep",
		about: "sweeping with one node 150 ms away, against the rate of creation",
		lease: sweepLease,
		run:   sweepWithDistantNode,
	})
}

var latchesNamed atomic.Int64

func newLatch(ctx context.Context, g *node.Group, options ...latch.Option) (*latch.Latch, error) {
	return latch.New(ctx, g, "latch"+strconv.FormatInt(latchesNamed.Add(1), 10), 1, options...)
}

// openLatch creates a latch, counts it down, and waits for it.
func openLatch(ctx context.Context, g *node.Group, options ...latch.Option) error {
	l, err := newLatch(ctx, g, options...)
	if err != nil {
		return err
	}
	defer l.Close()
	if err := l.CountDown(ctx); err != nil {
		return err
	}
	return l.Wait(ctx)
}

// An openingCost is what one latch adds to the work of one node.
type openingCost struct{ microseconds, bytes float64 }

// costOfOpening takes turns at opening latches and doing nothing. What the groups
// cost anyway comes in bursts, which short turns spread evenly over both.
func (f *fleet) costOfOpening(ctx context.Context, g *node.Group, situation string) (openingCost, error) {
	const turn = 130 * time.Millisecond // no period of a group is a small multiple of two turns
	var busy, quiet cost
	opened := 0
	openForATurn := func() error {
		for start := time.Now(); time.Since(start) < turn; opened++ {
			if err := openLatch(ctx, g); err != nil {
				return err
			}
		}
		return nil
	}
	for busy.elapsed < f.scaleTime(3*time.Second) {
		opening, openErr := f.costOf(ctx, openForATurn)
		resting, restErr := f.costOf(ctx, func() error { return clock.Sleep(ctx, turn) })
		if err := errors.Join(openErr, restErr); err != nil {
			return openingCost{}, err
		}
		busy = busy.plus(opening)
		quiet = quiet.plus(resting)
	}
	f.reportPhase(situation+", opening", busy)
	f.reportPhase(situation+", in between", quiet)
	rate := busy.perSecond(float64(opened))
	return openingCost{
		microseconds: 1e6 * (busy.nodeCPU() - quiet.nodeCPU()) / rate,
		bytes:        (busy.nodeBytes() - quiet.nodeBytes()) / rate,
	}, nil
}

func openBesideOthers(ctx context.Context, f *fleet) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	opener, err := f.connect(ctx)
	if err != nil {
		return err
	}
	alone, err := f.costOfOpening(ctx, opener, "alone")
	if err != nil {
		return err
	}
	f.report("node µs a latch, alone", alone.microseconds)
	f.report("node bytes a latch, alone", alone.bytes)
	compare := func(situation string) error {
		beside, err := f.costOfOpening(ctx, opener, situation)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		f.reportAgainst("node CPU "+situation+", over alone", beside.microseconds/alone.microseconds, atMost(1.2))
		f.reportAgainst("node bytes "+situation+", over alone", beside.bytes/alone.bytes, atMost(1.2))
		return nil
	}

	groups, err := f.connectMany(ctx, f.scale(neighbourGroups))
	if err != nil {
		return err
	}
	if err := compare(fmt.Sprintf("beside %d idle groups", len(groups))); err != nil {
		return err
	}
	err = forEach(len(groups), connectors, func(i int) error {
		own, err := newLatch(ctx, groups[i])
		if err == nil {
			go func() { fail(cmp.Or(own.Wait(ctx), errors.New("a latch opened early"))) }()
		}
		return err
	})
	if err := errors.Join(err, f.sleep(ctx, time.Second)); err != nil {
		return err
	}
	return compare(fmt.Sprintf("beside %d watching groups", len(groups)))
}

func openAtDistance(ctx context.Context, f *fleet) error {
	config, err := f.distantConfig(ctx, len(f.nodes), 40*time.Millisecond)
	if err != nil {
		return err
	}
	nearPeak, err := f.peakRate(ctx, "loopback", f.config)
	if err != nil {
		return err
	}
	distantPeak, err := f.peakRate(ctx, "40 ms", config)
	if err != nil {
		return err
	}
	f.report("peak on loopback, latches a second", nearPeak)
	f.report("peak at 40 ms, latches a second", distantPeak)
	f.reportAgainst("peak at 40 ms, over that on loopback", distantPeak/nearPeak, atLeast(0.5))
	// The warm-up outlasts the callers' timeout, so that the backlog has stopped growing.
	overloaded, err := f.offer(ctx, openLoop{
		name:   "40 ms",
		config: config,
		rate:   2 * distantPeak,
		warmUp: callerTimeout + time.Second,
		window: 3 * time.Second,
	})
	if err != nil {
		return err
	}
	f.reportAgainst("rate when offered twice that peak, over the peak", overloaded/distantPeak, atLeast(0.8))
	return nil
}

// sweepWithDistantNode creates latches as fast as one group can, lets them all
// expire while no group sweeps, and times a new group at sweeping them.
func sweepWithDistantNode(ctx context.Context, f *fleet) error {
	config, err := f.distantConfig(ctx, 1, 150*time.Millisecond)
	if err != nil {
		return err
	}
	if err := f.bystander.Close(); err != nil { // it would sweep, from nearby
		return err
	}
	creator, err := connectWithLease(ctx, config)
	if err != nil {
		return err
	}
	window := f.scaleTime(2 * time.Second)
	ttl := window + 2*time.Second // none expires before the creator has closed
	var created atomic.Int64
	creation, err := f.phase(ctx, "creating", func() error {
		start := time.Now()
		creators := f.scale(batchFillers)
		return forEach(creators, creators, func(int) error {
			for time.Since(start) < window {
				if err := openLatch(ctx, creator, latch.WithTTL(ttl)); err != nil {
					return err
				}
				created.Add(1)
			}
			return nil
		})
	})
	if err := errors.Join(err, creator.Close(), clock.Sleep(ctx, ttl)); err != nil {
		return err
	}

	var freed float64
	sweep, err := f.phase(ctx, "sweeping", func() (err error) {
		freed, err = f.sweep(ctx, config)
		return err
	})
	if err != nil {
		return err
	}
	creationRate := creation.perSecond(float64(created.Load()))
	sweepRate := sweep.perSecond(freed * float64(created.Load()))
	f.report("latches created a second", creationRate)
	f.report("latches swept a second", sweepRate)
	f.reportAgainst("sweeping, over creation", sweepRate/creationRate, atLeast(1))
	return nil
}

// sweep connects a group, and gives it a while. It returns the share of its items
// that has gone from the node that is furthest behind.
func (f *fleet) sweep(ctx context.Context, config node.Config) (freed float64, err error) {
	const namespaceItems = 20 // what stays on a node without any latch, at most
	latchItems := func() ([]int, error) {
		counts := make([]int, len(f.nodes))
		return counts, forEach(len(f.nodes), 1, func(i int) error {
			items, err := storedItems(ctx, f.nodes[i].Admin())
			counts[i] = max(items-namespaceItems, 0)
			return err
		})
	}
	before, err := latchItems()
	if err != nil {
		return 0, err
	}
	if slices.Max(before) == 0 {
		return 0, errors.New("the nodes have nothing to sweep")
	}
	f.report("items on the distant node, over those on the fullest",
		float64(before[len(before)-1])/float64(slices.Max(before)))
	_, err = connectWithLease(ctx, config)
	if err != nil {
		return 0, err
	}
	giveUp := time.Now().Add(f.scaleTime(15 * time.Second))
	for freed < 1 && time.Now().Before(giveUp) {
		if err := clock.Sleep(ctx, 100*time.Millisecond); err != nil {
			return 0, err
		}
		left, err := latchItems()
		if err != nil {
			return 0, err
		}
		freed = 1
		for i := range left {
			freed = min(freed, 1-float64(left[i])/float64(max(before[i], 1)))
		}
	}
	return freed, nil
}
