package main

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A workload connects a contender, and returns the workers that exercise it.
type workload interface {
	prepare(context.Context, contender, servers) (preparedLoad, error)
}

type preparedLoad struct {
	workers []*worker
	audit   func(context.Context) error // optional; checks the final state
}

// A worker is a goroutine that repeats one operation. Its sample can be taken
// while it is stuck, so that a trial never has to wait for it.
type worker struct {
	operation  func(context.Context) error
	reads      bool
	paced      bool
	dropsWaits bool // the list would pass for a leak where the heap is watched

	operations   atomic.Int64
	waitingSince atomic.Int64 // a reading of uptime, or zero

	mu       sync.Mutex
	waits    []time.Duration
	failures failures
}

var processStart = time.Now()

// uptime reads one clock, where time.Now reads two.
func uptime() time.Duration { return time.Since(processStart) }

// A sample is what a worker has measured.
type sample struct {
	operations int
	waits      []time.Duration
}

// failures are what went wrong, the warm-up included.
type failures struct {
	Errors     int
	FirstError string
	Violation  string // of exclusion, or of the latch's count
}

func (f *failures) add(other failures) {
	f.Errors += other.Errors
	f.FirstError = cmp.Or(f.FirstError, other.FirstError)
	f.Violation = cmp.Or(f.Violation, other.Violation)
}

func (w *worker) run(ctx context.Context, stop *atomic.Bool) {
	for !stop.Load() {
		if err := w.operation(ctx); err != nil {
			w.note(err)
			continue
		}
		w.operations.Add(1)
	}
}

// beginWait keeps the start of a wait whose previous attempt failed.
func (w *worker) beginWait() { w.waitingSince.CompareAndSwap(0, int64(uptime())) }

func (w *worker) endWait() { w.waited(uptime() - time.Duration(w.waitingSince.Swap(0))) }

func (w *worker) waited(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.dropsWaits {
		w.waits = append(w.waits, d)
	}
}

func (w *worker) note(err error) {
	if err != nil {
		w.report(failures{Errors: 1, FirstError: err.Error()})
	}
}

func (w *worker) violated(how string) { w.report(failures{Violation: how}) }

func (w *worker) report(f failures) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures.add(f)
}

// takeSample starts a new one. A wait that is not over counts with its length so
// far: otherwise a starved worker would seem never to have waited.
func (w *worker) takeSample() (sample, failures) {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := sample{operations: int(w.operations.Swap(0)), waits: w.waits}
	w.waits = nil
	since := time.Duration(w.waitingSince.Load())
	if since != 0 && !w.dropsWaits {
		taken.waits = append(taken.waits, uptime()-since)
	}
	return taken, w.failures
}
