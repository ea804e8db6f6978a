package latch_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

const (
	// patience bounds a whole test. It only turns a hang into a failure.
	patience = 3 * time.Minute
	// moment bounds a call that is expected to run out of time.
	moment = 100 * time.Millisecond
)

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func fails(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want one that matches %q", err, target)
		}
	}
}

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that says %q", err, part)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// together makes n calls at once, and returns their errors.
func together(n int, call func(i int) error) []error {
	errs, start := make([]error, n), make(chan struct{})
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			<-start
			errs[i] = call(i)
		})
	}
	close(start)
	calls.Wait()
	return errs
}

// inParallel makes n calls on a number of goroutines, each until its first error.
func inParallel(n, goroutines int, call func(i int) error) error {
	return cmp.Or(together(goroutines, func(first int) error {
		for i := first; i < n; i += goroutines {
			if err := call(i); err != nil {
				return err
			}
		}
		return nil
	})...)
}

// background starts a call, and returns a function that waits for its error.
func background(t *testing.T, call func() error) (result func() error) {
	var err error
	var running sync.WaitGroup
	running.Go(func() { err = call() })
	t.Cleanup(running.Wait)
	return func() error {
		running.Wait()
		return err
	}
}

// eventually polls for a change that sends no event.
func (s *site) eventually(what string, holds func() bool) {
	s.t.Helper()
	for !holds() {
		select {
		case <-s.ctx.Done():
			s.t.Fatalf("never happened: %s", what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *site) count(l *latch.Latch) int {
	s.t.Helper()
	count, err := l.Count(s.ctx)
	succeeds(s.t, err)
	return count
}

func (s *site) inspect(l *latch.Latch) latch.Info {
	s.t.Helper()
	info, err := l.Inspect(s.ctx)
	succeeds(s.t, err)
	return info
}

func (s *site) arrive(l *latch.Latch, ids ...string) {
	s.t.Helper()
	for _, id := range ids {
		succeeds(s.t, l.Arrive(s.ctx, id))
	}
}

func (s *site) reset(l *latch.Latch) *latch.Latch {
	s.t.Helper()
	next, err := l.Reset(s.ctx)
	succeeds(s.t, err)
	return next
}

// lists checks the result of Missing or Arrived.
func (s *site) lists(read func(context.Context) ([]string, error), want ...string) {
	s.t.Helper()
	got, err := read(s.ctx)
	succeeds(s.t, err)
	if !slices.Equal(got, want) {
		s.t.Fatalf("got %d ids, want %d: %.40q, not %.40q", len(got), len(want), got[:min(len(got), 10)], want[:min(len(want), 10)])
	}
}

// pending checks that every handle is running, and has count arrivals to go.
func (s *site) pending(count int, handles ...*latch.Latch) {
	s.t.Helper()
	for _, l := range handles {
		equal(s.t, "Count", s.count(l), count)
		s.undecided(l)
	}
}

func (s *site) undecided(l *latch.Latch) {
	s.t.Helper()
	equal(s.t, "Done is closed", isClosed(l.Done()), false)
	equal(s.t, "Failed is closed", isClosed(l.Failed()), false)
	succeeds(s.t, l.Err())
}

// outcome waits on l's channels alone, and checks that Err and Wait agree with them.
func (s *site) outcome(l *latch.Latch) error {
	s.t.Helper()
	select {
	case <-l.Done():
	case <-l.Failed():
	case <-s.ctx.Done():
		s.t.Fatalf("round %d never got an outcome", l.Round())
	}
	err := l.Err()
	equal(s.t, "Done is closed", isClosed(l.Done()), err == nil)
	equal(s.t, "Failed is closed", isClosed(l.Failed()), err != nil)
	equal(s.t, "the outcome of Wait", kindOf(l.Wait(s.ctx)), kindOf(err))
	return err
}

func kindOf(err error) error {
	for _, kind := range []error{latch.ErrExpired, latch.ErrReset, latch.ErrAborted, latch.ErrDeleted, latch.ErrDeadline, node.ErrClosed} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return err
}

func (s *site) opens(handles ...*latch.Latch) {
	s.t.Helper()
	for _, l := range handles {
		succeeds(s.t, s.outcome(l))
	}
}

func (s *site) endsWith(target error, handles ...*latch.Latch) {
	s.t.Helper()
	for _, l := range handles {
		fails(s.t, s.outcome(l), target)
	}
}
