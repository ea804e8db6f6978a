package main

import (
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/latch"
)

// createLatches makes n latches that each have one of their two arrivals.
func (f *fixture) createLatches(b *testing.B, n int, options ...latch.Option) []*latch.Latch {
	latches := make([]*latch.Latch, n)
	inParallel(b, n, func(i int) (err error) {
		latches[i], err = latch.New(b.Context(), f.group, "latch"+strconv.Itoa(i), 2, options...)
		if err != nil {
			return err
		}
		return latches[i].CountDown(b.Context())
	})
	return latches
}

// BenchmarkBarrier times a round in which every party calls ArriveAndWait.
func BenchmarkBarrier(b *testing.B) {
	matrix{unit: "parties", sizes: []int{10, 100}}.run(b, func(b *testing.B, f *fixture, size int) {
		parties := make([]*latch.Latch, size)
		inParallel(b, size, func(i int) (err error) {
			parties[i], err = latch.New(b.Context(), f.group, "barrier", size)
			return err
		})
		for b.Loop() {
			round, ctx := errgroup.WithContext(b.Context())
			for i := range parties {
				round.Go(func() (err error) {
					parties[i], err = parties[i].ArriveAndWait(ctx, strconv.Itoa(i))
					return err
				})
			}
			check(b, round.Wait())
		}
	})
}

var expectedIDs = matrix{unit: "ids", sizes: []int{10_000, 100_000}}

func serviceIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = "service" + strconv.Itoa(i)
	}
	return ids
}

func BenchmarkNewNamed(b *testing.B) {
	expectedIDs.run(b, func(b *testing.B, f *fixture, size int) {
		ids := serviceIDs(size)
		for i := 0; b.Loop(); i++ {
			named, err := latch.NewNamed(b.Context(), f.group, "named"+strconv.Itoa(i), ids)
			check(b, err)
			untimed(b, func() { check(b, named.Close()) })
		}
	})
}

// BenchmarkMissing times Missing when half of the ids have arrived.
func BenchmarkMissing(b *testing.B) {
	expectedIDs.run(b, func(b *testing.B, f *fixture, size int) {
		ids := serviceIDs(size)
		named, err := latch.NewNamed(b.Context(), f.group, "named", ids)
		check(b, err)
		inParallel(b, size/2, func(i int) error { return named.Arrive(b.Context(), ids[i]) })
		for b.Loop() {
			missing, err := named.Missing(b.Context())
			check(b, err)
			if len(missing) != size/2 {
				b.Fatalf("%d ids are missing, not %d", len(missing), size/2)
			}
		}
	})
}

var runningLatches = matrix{unit: "latches", sizes: []int{1000, 10_000}}

func BenchmarkListLatches(b *testing.B) {
	runningLatches.run(b, func(b *testing.B, f *fixture, size int) {
		f.createLatches(b, size)
		for b.Loop() {
			wantItems(b, latch.List(b.Context(), f.group), size)
		}
	})
}

// BenchmarkIdleLatches measures what a group costs that only waits. One iteration
// falls between the latches' renewals.
func BenchmarkIdleLatches(b *testing.B) {
	runningLatches.run(b, func(b *testing.B, f *fixture, size int) {
		f.createLatches(b, size)
		// The group reads each latch once more for having changed, which is not idling.
		time.Sleep(3 * time.Second)
		f.measureIdleCost(b, 4*time.Second)
	})
}

// BenchmarkCatchUp times a node from its loss of data until it is back in service,
// which includes a quarantine of one second.
func BenchmarkCatchUp(b *testing.B) {
	m := matrix{nodes: []int{3, 5}, lease: time.Second, unit: "latches", sizes: []int{500, 5000}}
	m.run(b, func(b *testing.B, f *fixture, size int) {
		f.createLatches(b, size)
		inService := func() bool {
			status, err := f.group.Status(b.Context())
			check(b, err)
			return status.Nodes[0].InService
		}
		for b.Loop() {
			check(b, f.nodes[:1].flush(b.Context()))
			await(b, "the node is out of service", func() bool { return !inService() })
			await(b, "the node is in service", inService)
		}
	})
}

// BenchmarkSweep times latches from their expiry until their storage is free.
func BenchmarkSweep(b *testing.B) {
	const ttl = time.Second
	matrix{lease: ttl, unit: "latches", sizes: []int{500, 5000}}.run(b, func(b *testing.B, f *fixture, size int) {
		letLatchesExpire := func() {
			for _, l := range f.createLatches(b, size, latch.WithTTL(ttl)) {
				check(b, l.Close())
			}
			time.Sleep(ttl)
		}
		for b.Loop() {
			untimed(b, letLatchesExpire)
			// What a namespace keeps for itself is far less than an item per latch.
			await(b, "the storage is free", func() bool { return f.storedItems(b) < 10*len(f.nodes) })
		}
	})
}

func (f *fixture) storedItems(b *testing.B) (total int) {
	for _, n := range f.nodes {
		items, err := storedItems(b.Context(), n.Admin())
		check(b, err)
		total += items
	}
	return total
}
