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
	prepare(context.Context, contender, servers) (crew, error)
}

type crew struct {
	workers []*worker
	audit   func(context.Context) error // optional; checks the final state
}

// A worker is a goroutine that repeats one operation. Its tally can be taken
// while it is stuck, so that a trial never has to wait for it.
type worker struct {
	operation  func(context.Context) error
	reads      bool
	dropsWaits bool // the list would pass for a leak where the heap is watched

	mu           sync.Mutex
	tally        tally
	waitingSince time.Time
	trouble      trouble
}

type tally struct {
	operations int
	waits      []time.Duration
}

// trouble is what went wrong, the warm-up included.
type trouble struct {
	Errors     int
	FirstError string
	Violation  string // of exclusion, or of the latch's count
}

func (t *trouble) add(other trouble) {
	t.Errors += other.Errors
	t.FirstError = cmp.Or(t.FirstError, other.FirstError)
	t.Violation = cmp.Or(t.Violation, other.Violation)
}

func (w *worker) run(ctx context.Context, stop *atomic.Bool) {
	for !stop.Load() {
		if err := w.operation(ctx); err != nil {
			w.note(err)
			continue
		}
		w.mu.Lock()
		w.tally.operations++
		w.mu.Unlock()
	}
}

// beginWait keeps the start of a wait whose previous attempt failed.
func (w *worker) beginWait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waitingSince.IsZero() {
		w.waitingSince = time.Now()
	}
}

func (w *worker) endWait() {
	w.mu.Lock()
	since := w.waitingSince
	w.waitingSince = time.Time{}
	w.mu.Unlock()
	w.waited(time.Since(since))
}

func (w *worker) waited(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.dropsWaits {
		w.tally.waits = append(w.tally.waits, d)
	}
}

func (w *worker) note(err error) {
	if err != nil {
		w.report(trouble{Errors: 1, FirstError: err.Error()})
	}
}

func (w *worker) violated(how string) { w.report(trouble{Violation: how}) }

func (w *worker) report(t trouble) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trouble.add(t)
}

// takeTally starts a new one. A wait that is not over counts with its length so
// far: otherwise a starved worker would seem never to have waited.
func (w *worker) takeTally() (tally, trouble) {
	w.mu.Lock()
	defer w.mu.Unlock()
	taken := w.tally
	w.tally = tally{}
	if !w.waitingSince.IsZero() && !w.dropsWaits {
		taken.waits = append(taken.waits, time.Since(w.waitingSince))
	}
	return taken, w.trouble
}
