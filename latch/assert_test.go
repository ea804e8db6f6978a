package latch_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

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

func (s *fixture) count(l *latch.Latch) int {
	s.T.Helper()
	count, err := l.Count(s.ctx)
	site.Must(s.T, err)
	return count
}

func (s *fixture) inspect(l *latch.Latch) latch.Info {
	s.T.Helper()
	info, err := l.Inspect(s.ctx)
	site.Must(s.T, err)
	return info
}

func (s *fixture) arrive(l *latch.Latch, ids ...string) {
	s.T.Helper()
	for _, id := range ids {
		site.Must(s.T, l.Arrive(s.ctx, id))
	}
}

func (s *fixture) reset(l *latch.Latch) *latch.Latch {
	s.T.Helper()
	next, err := l.Reset(s.ctx)
	site.Must(s.T, err)
	return next
}

// lists checks the result of Missing or Arrived.
func (s *fixture) lists(read func(context.Context) ([]string, error), want ...string) {
	s.T.Helper()
	got, err := read(s.ctx)
	site.Must(s.T, err)
	if !slices.Equal(got, want) {
		s.T.Fatalf("got %d ids, want %d: %.40q, not %.40q", len(got), len(want), got[:min(len(got), 10)], want[:min(len(want), 10)])
	}
}

// pending checks that every handle is running, and has count arrivals to go.
func (s *fixture) pending(count int, handles ...*latch.Latch) {
	s.T.Helper()
	for _, l := range handles {
		site.Equal(s.T, "Count", s.count(l), count)
		s.undecided(l)
	}
}

func (s *fixture) undecided(l *latch.Latch) {
	s.T.Helper()
	site.Equal(s.T, "Done is closed", site.IsClosed(l.Done()), false)
	site.Equal(s.T, "Failed is closed", site.IsClosed(l.Failed()), false)
	site.Must(s.T, l.Err())
}

// outcome waits on l's channels alone, and checks that Err and Wait agree with them.
func (s *fixture) outcome(l *latch.Latch) error {
	s.T.Helper()
	select {
	case <-l.Done():
	case <-l.Failed():
	case <-s.ctx.Done():
		s.T.Fatalf("round %d never got an outcome", l.Round())
	}
	err := l.Err()
	site.Equal(s.T, "Done is closed", site.IsClosed(l.Done()), err == nil)
	site.Equal(s.T, "Failed is closed", site.IsClosed(l.Failed()), err != nil)
	site.Equal(s.T, "the outcome of Wait", kindOf(l.Wait(s.ctx)), kindOf(err))
	return err
}

func kindOf(err error) error {
	kinds := []error{latch.ErrExpired, latch.ErrReset, latch.ErrAborted, latch.ErrDeleted, latch.ErrDeadline, node.ErrClosed}
	for _, kind := range kinds {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return err
}

func (s *fixture) opens(handles ...*latch.Latch) {
	s.T.Helper()
	for _, l := range handles {
		site.Must(s.T, s.outcome(l))
	}
}

// endsWith takes a nil target for a round that opens.
func (s *fixture) endsWith(target error, handles ...*latch.Latch) {
	s.T.Helper()
	for _, l := range handles {
		err := s.outcome(l)
		if target == nil {
			site.Must(s.T, err)
		} else {
			site.WantError(s.T, err, target)
		}
	}
}
