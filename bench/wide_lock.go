package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync"
	"time"

	"github.com/quorate/quorate/rwlock"
)

func (s *site) lock(i int) *rwlock.RWLock { return rwlock.New(s.group, "lock"+strconv.Itoa(i)) }

// hold takes the first n locks.
func (s *site) hold(ctx context.Context, n int, m mode) ([]*rwlock.Lease, error) {
	acquire := (*rwlock.RWLock).Lock
	if m == reading {
		acquire = (*rwlock.RWLock).RLock
	}
	leases := make([]*rwlock.Lease, n)
	return leases, inParallel(n, func(i int) (err error) {
		leases[i], err = acquire(s.lock(i), ctx)
		return err
	})
}

func tryLocks(ctx context.Context, s *site, size int) ([]figure, error) {
	release := func(lease *rwlock.Lease, err error) error {
		if err != nil {
			return err
		}
		return lease.Unlock(ctx)
	}
	writes, writeErr := timeEach(size, func(i int) error { return release(s.lock(i).TryLock(ctx)) })
	reads, readErr := timeEach(size, func(i int) error { return release(s.lock(i).TryRLock(ctx)) })
	_, holdErr := s.hold(ctx, size, writing)
	refusals, refusalErr := timeEach(size, func(i int) error {
		if _, err := s.lock(i).TryLock(ctx); !errors.Is(err, rwlock.ErrBusy) {
			return cmp.Or(err, errors.New("TryLock took a held lock"))
		}
		return nil
	})
	return []figure{millis(writes, "write"), millis(reads, "read"), millis(refusals, "refused")},
		errors.Join(writeErr, readErr, holdErr, refusalErr)
}

var (
	downgrade = (*rwlock.Lease).Downgrade
	upgrade   = (*rwlock.Lease).TryUpgrade
)

func token(lease *rwlock.Lease, ctx context.Context) error {
	_, err := lease.Token(ctx)
	return err
}

// onLeases times one call on each of many held leases.
func onLeases(m mode, call func(*rwlock.Lease, context.Context) error) func(context.Context, *site, int) ([]figure, error) {
	return func(ctx context.Context, s *site, size int) ([]figure, error) {
		leases, err := s.hold(ctx, size, m)
		if err != nil {
			return nil, err
		}
		took, err := timeEach(size, func(i int) error { return call(leases[i], ctx) })
		return []figure{millis(took, "")}, err
	}
}

func listLocks(ctx context.Context, s *site, size int) ([]figure, error) {
	if _, err := s.hold(ctx, size, writing); err != nil {
		return nil, err
	}
	took, err := timeEach(3, func(int) error { return expectItems(rwlock.List(ctx, s.group), size) })
	return []figure{millis(took, "")}, err
}

func expectItems[T any](list iter.Seq2[T, error], want int) error {
	listed := 0
	for _, err := range list {
		if err != nil {
			return err
		}
		listed++
	}
	if listed != want {
		return fmt.Errorf("listed %d of %d", listed, want)
	}
	return nil
}

// handOff keeps the queue at its size: whoever unlocks joins it again.
func handOff(ctx context.Context, s *site, size int) ([]figure, error) {
	const handOffs = 1000
	gate, err := s.lock(0).Lock(ctx)
	if err != nil {
		return nil, err
	}
	var waiters sync.WaitGroup
	defer waiters.Wait()
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	entered := make(chan time.Time, handOffs+1)
	for range size {
		waiters.Go(func() {
			for waiting.Err() == nil {
				if err := s.lock(0).Do(waiting, func(context.Context) error {
					select {
					case entered <- time.Now():
					default:
					}
					return nil
				}); err != nil {
					cancel(err)
				}
			}
		})
	}
	// The queue is complete once requests stop reaching the nodes.
	if err := errors.Join(s.nodes.untilQuiet(ctx), gate.Unlock(ctx)); err != nil {
		return nil, err
	}
	var times []time.Time
	for len(times) <= handOffs {
		select {
		case at := <-entered:
			times = append(times, at)
		case <-waiting.Done():
			return nil, context.Cause(waiting)
		}
	}
	return []figure{millis(times[handOffs].Sub(times[0])/handOffs, "")}, nil
}

func heldLeases(ctx context.Context, s *site, size int) ([]figure, error) {
	before := memoryInUse()
	leases, err := s.hold(ctx, size, writing)
	if err != nil {
		return nil, err
	}
	acquiredUntil := leases[0].Deadline()
	figures, err := s.upkeep(ctx, upkeepPeriod)
	figures = append(figures, figure{(memoryInUse() - before) / float64(size), "B each"})
	if !leases[0].Deadline().After(acquiredUntil) {
		return nil, errors.New("no renewal fell into the time measured")
	}
	for _, lease := range leases {
		if lease.Err() != nil {
			return nil, lease.Err()
		}
	}
	return figures, err
}
