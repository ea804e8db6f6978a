package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

// A trial is one contender on one row, once. It has a process to itself, so
// that whatever a contender leaks or leaves hanging ends with it. The process
// reads the trial from trialVariable and then writes three JSON values:
//
//  1. true, once it is warm; it starts measuring when its input is closed
//  2. true, once it has stopped measuring
//  3. its result
type trial struct {
	Row, Contender string
	Servers        servers
	Duration       time.Duration
	Profile        string // a file for the CPU profile, if one is wanted
}

const (
	trialVariable = "QUORATE_BENCH_TRIAL"
	warmUp        = 100 * time.Millisecond
	footprints    = 4 // taken at even steps, after one at the start
)

type result struct {
	Elapsed                    time.Duration
	Operations                 int
	MedianWait, WorstWait      time.Duration
	WriterP99                  time.Duration
	Fairness                   float64
	Footprints                 []footprint
	Trouble                    trouble
	ClientCPU                  time.Duration
	ServerCPU, RelayCPU, Delay time.Duration // filled in by the parent
}

type footprint struct {
	HeapBytes  uint64
	Goroutines int
}

func serveTrial(ctx context.Context, encoded string) error {
	var t trial
	if err := json.Unmarshal([]byte(encoded), &t); err != nil {
		return err
	}
	r := rows[slices.IndexFunc(rows, func(r row) bool { return r.name == t.Row })]
	c := r.contenders[slices.IndexFunc(r.contenders, func(c contender) bool { return c.name == t.Contender })]
	team, err := r.load.prepare(ctx, c, t.Servers)
	if err != nil {
		return fmt.Errorf("connecting: %w", err)
	}
	var stop atomic.Bool
	for _, w := range team.workers {
		w.dropsWaits = r.fault != nil
		go w.run(ctx, &stop)
	}
	time.Sleep(warmUp)
	if t.Profile != "" {
		stopProfile, err := startProfile(t.Profile)
		if err != nil {
			return err
		}
		defer stopProfile()
	}

	parent := json.NewEncoder(os.Stdout)
	if err := parent.Encode(true); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	// Forced collections make the heap's size exact, but would slow a peer that leaks.
	res, tallies := measure(team.workers, t.Duration, r.fault != nil && c.kind == ours)
	stop.Store(true)
	if err := parent.Encode(true); err != nil {
		return err
	}

	res.summarize(team.workers, tallies)
	if team.audit != nil {
		if err := team.audit(ctx); err != nil {
			res.Trouble.add(trouble{Violation: err.Error()})
		}
	}
	return parent.Encode(res)
}

func measure(workers []*worker, duration time.Duration, collect bool) (res result, tallies []tally) {
	start, cpu := time.Now(), ownCPU()
	for _, w := range workers {
		w.takeTally()
	}
	for step := range footprints + 1 {
		time.Sleep(time.Until(start.Add(duration * time.Duration(step) / footprints)))
		if collect {
			runtime.GC()
		}
		res.Footprints = append(res.Footprints, footprint{liveHeap(), runtime.NumGoroutine()})
	}
	for _, w := range workers {
		taken, trouble := w.takeTally()
		tallies = append(tallies, taken)
		res.Trouble.add(trouble)
	}
	res.Elapsed, res.ClientCPU = time.Since(start), ownCPU()-cpu
	return res, tallies
}

func (res *result) summarize(workers []*worker, tallies []tally) {
	var shares []int
	var waits, writerWaits []time.Duration
	for i, t := range tallies {
		res.Operations += t.operations
		shares = append(shares, t.operations)
		waits = append(waits, t.waits...)
		if !workers[i].reads {
			writerWaits = append(writerWaits, t.waits...)
		}
	}
	res.Fairness = jain(shares)
	res.MedianWait, res.WorstWait = percentile(waits, 50), percentile(waits, 100)
	res.WriterP99 = percentile(writerWaits, 99)
}

// liveHeap is what the latest collection found in use.
func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
