// Package callback runs the user's hooks and logger, so that neither a panic nor
// a stall in them can harm a group.
package callback

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/internal/scope"
)

const (
	// maxQueued bounds the calls that wait behind a stalled one. Further ones are
	// dropped. It lets a group report the loss of this many leases at once.
	maxQueued = 1 << 18
	// closeTimeout is how long Close waits for each queue.
	closeTimeout = 250 * time.Millisecond
)

// An Observer is node.Observer, which documents it.
type Observer struct {
	LockWaited  func(name string, write bool, waited time.Duration, err error)
	LeaseEnded  func(name string, write bool, held time.Duration, err error)
	LatchWaited func(name string, waited time.Duration, err error)
	NodeChanged func(addr string, err error)

	LockWaitStarted  func(ctx context.Context, name string, write bool) (end func(error))
	LeaseStarted     func(ctx context.Context, name string, write bool) (_ context.Context, end func(error))
	LatchWaitStarted func(ctx context.Context, name string) (end func(error))
}

// Hooks calls one group's Observer and Logger. Its methods never panic.
type Hooks struct {
	observer Observer
	logger   *slog.Logger
	// Each has a queue of its own, so that a stalled log does not stop the metrics.
	observations *actor.Actor[func()]
	records      *actor.Actor[func()]
}

// Start returns hooks that must be closed.
func Start(observer Observer, logger *slog.Logger) *Hooks {
	h := &Hooks{observer: observer, logger: logger}
	h.observations = actor.Start(queue(h.observe), maxQueued)
	h.records = actor.Start(queue(ignorePanic), maxQueued)
	return h
}

// WatchesLocks reports whether any hook wants to hear of locks.
func (h *Hooks) WatchesLocks() bool {
	watchesWaits := h.observer.LockWaitStarted != nil || h.observer.LockWaited != nil
	watchesLeases := h.observer.LeaseStarted != nil || h.observer.LeaseEnded != nil
	return watchesWaits || watchesLeases
}

// LockWaited runs the hook on the caller's goroutine, which must hold no lock.
func (h *Hooks) LockWaited(stored string, write bool, waited time.Duration, err error) {
	name, observed := observedName(stored)
	if observed && h.observer.LockWaited != nil {
		h.observe(func() { h.observer.LockWaited(name, write, waited, err) })
	}
}

// LeaseUnlocked runs LeaseEnded on the caller's goroutine, which must hold no lock.
func (h *Hooks) LeaseUnlocked(stored string, write bool, held time.Duration) {
	name, observed := observedName(stored)
	if observed && h.observer.LeaseEnded != nil {
		h.observe(func() { h.observer.LeaseEnded(name, write, held, nil) })
	}
}

// LatchWaited runs the hook on the caller's goroutine, which must hold no lock.
func (h *Hooks) LatchWaited(stored string, waited time.Duration, err error) {
	name, observed := observedName(stored)
	if observed && h.observer.LatchWaited != nil {
		h.observe(func() { h.observer.LatchWaited(name, waited, err) })
	}
}

// LeaseLost queues LeaseEnded, and never waits.
func (h *Hooks) LeaseLost(stored string, write bool, held time.Duration, cause error) {
	name, observed := observedName(stored)
	if observed && h.observer.LeaseEnded != nil {
		_ = h.observations.TryTell(func() { h.observer.LeaseEnded(name, write, held, cause) })
	}
}

// observedName returns the name for a hook. Those with a scope are a recipe's, and get none.
func observedName(stored string) (name string, observed bool) {
	in, name := scope.Split(stored)
	return name, in == ""
}

// NodeChanged queues the hook, and never waits.
func (h *Hooks) NodeChanged(addr string, err error) {
	if h.observer.NodeChanged != nil {
		_ = h.observations.TryTell(func() { h.observer.NodeChanged(addr, err) })
	}
}

// Log queues a record, and never waits.
func (h *Hooks) Log(level slog.Level, message string, attrs ...slog.Attr) {
	record := slog.NewRecord(time.Now(), level, message, 0)
	record.AddAttrs(attrs...)
	_ = h.records.TryTell(func() {
		ctx := context.Background()
		if h.logger.Enabled(ctx, level) {
			_ = h.logger.Handler().Handle(ctx, record) // as in slog, there is nobody to tell
		}
	})
}

// Close makes the calls that are queued, unless they stall.
func (h *Hooks) Close() {
	drain(h.observations) // first, as it may log a panic
	drain(h.records)
}

func drain(calls *actor.Actor[func()]) {
	select {
	case <-calls.Stop():
	case <-time.After(closeTimeout):
	}
}

func (h *Hooks) observe(hook func()) {
	defer func() {
		cause := recover()
		if cause != nil {
			h.Log(slog.LevelError, "observer has panicked", slog.String("cause", fmt.Sprint(cause)))
		}
	}()
	hook()
}

func ignorePanic(call func()) {
	defer func() { _ = recover() }()
	call()
}

// A queue is an actor that has no state, and makes calls in order under a guard.
type queue func(call func())

func (guard queue) Receive(calls []func()) time.Duration {
	for _, call := range calls {
		// A call may end its goroutine, as t.Fatal does, so each gets its own.
		var running sync.WaitGroup
		running.Go(func() { guard(call) })
		running.Wait()
	}
	return actor.Idle
}

func (guard queue) Finish(calls []func()) { guard.Receive(calls) }
