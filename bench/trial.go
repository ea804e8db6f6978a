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
	Elapsed     time.Duration
	Operations  int
	Reads       int
	MedianWait  time.Duration
	WorstWait   time.Duration
	WriterP99   time.Duration
	PacedWrites []time.Duration // their waits, which are too few for a percentile of one trial
	Fairness    float64
	Footprints  []footprint
	Failures    failures
	ClientCPU   time.Duration

	// The parent fills these in.
	ServerCPU     time.Duration
	ServerBytes   int
	ScriptCalls   int
	LongestScript time.Duration
	RelayCPU      time.Duration
	Delay         time.Duration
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
	prepared, err := r.load.prepare(ctx, c, t.Servers)
	if err != nil {
		return fmt.Errorf("connecting: %w", err)
	}
	var stop atomic.Bool
	for _, w := range prepared.workers {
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
	_, err = io.Copy(io.Discard, os.Stdin)
	if err != nil {
		return err
	}
	// Forced collections make the heap's size exact, but would slow a library that leaks.
	collect := r.fault != nil && c.kind == ours
	res, samples := measure(prepared.workers, t.Duration, collect)
	stop.Store(true)
	if err := parent.Encode(true); err != nil {
		return err
	}

	res.summarize(prepared.workers, samples)
	if prepared.audit != nil {
		if err := prepared.audit(ctx); err != nil {
			res.Failures.add(failures{Violation: err.Error()})
		}
	}
	return parent.Encode(res)
}

func measure(workers []*worker, duration time.Duration, collect bool) (res result, samples []sample) {
	start := time.Now()
	cpu := ownCPU()
	for _, w := range workers {
		w.takeSample()
	}
	for step := range footprints + 1 {
		time.Sleep(time.Until(start.Add(duration * time.Duration(step) / footprints)))
		if collect {
			runtime.GC()
		}
		res.Footprints = append(res.Footprints, footprint{HeapBytes: liveHeap(), Goroutines: runtime.NumGoroutine()})
	}
	for _, w := range workers {
		taken, failed := w.takeSample()
		samples = append(samples, taken)
		res.Failures.add(failed)
	}
	res.Elapsed = time.Since(start)
	res.ClientCPU = ownCPU() - cpu
	return res, samples
}

func (res *result) summarize(workers []*worker, samples []sample) {
	var shares []int
	var waits, writerWaits []time.Duration
	for i, s := range samples {
		res.Operations += s.operations
		shares = append(shares, s.operations)
		waits = append(waits, s.waits...)
		if workers[i].reads {
			res.Reads += s.operations
			continue
		}
		writerWaits = append(writerWaits, s.waits...)
		if workers[i].paced {
			res.PacedWrites = append(res.PacedWrites, s.waits...)
		}
	}
	res.Fairness = jain(shares)
	res.MedianWait = percentile(waits, 50)
	res.WorstWait = percentile(waits, 100)
	res.WriterP99 = percentile(writerWaits, 99)
}

// liveHeap is what the latest collection found in use.
func liveHeap() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
