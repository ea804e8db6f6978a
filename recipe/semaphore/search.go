package semaphore

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/rwlock"
)

const (
	// A search asks about a few permits first, and then about that many times more at each step.
	growth = 4
	// sampleSize is three such steps: how far the first in the queue searches before it waits for all.
	sampleSize = 4 + 16 + 64
	// newcomerSampleSize is two steps: how far Acquire searches before it joins an empty queue.
	newcomerSampleSize = 4 + 16
	// maxSearchers is how many callers do that at once, so that a burst does not flood the nodes.
	maxSearchers = 64
)

// await gets a permit for the first in the queue.
func (s *Semaphore) await(ctx context.Context) (*rwlock.Lease, error) {
	if s.permits > sampleSize {
		lease, err := s.search(ctx, sampleSize)
		if lease != nil || isEndOf(ctx, err) {
			return lease, err
		}
	}
	return s.awaitAny(ctx)
}

// awaitAny waits for all permits at once, and keeps the first that comes.
func (s *Semaphore) awaitAny(ctx context.Context) (*rwlock.Lease, error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	type result struct {
		lease *rwlock.Lease
		err   error
	}
	results := make(chan result, s.permits)
	var waiters sync.WaitGroup
	for number := range s.permits {
		waiters.Go(func() {
			lease, err := s.permit(number).Lock(waiting)
			if !isTaken(err) { // by the caller itself
				results <- result{lease: lease, err: err}
				stop()
			}
		})
	}
	waiters.Wait()
	close(results)

	first, ok := <-results
	if !ok {
		return nil, s.wrap(rwlock.ErrAlreadyHeld)
	}
	for later := range results {
		giveBack(ctx, later.lease)
	}
	return first.lease, first.err
}

// search takes a free permit among so many random ones, or returns nothing.
func (s *Semaphore) search(ctx context.Context, among int) (*rwlock.Lease, error) {
	numbers := rand.Perm(s.permits)[:among]
	for size := growth; len(numbers) > 0; size *= growth {
		step := numbers[:min(size, len(numbers))]
		lease, err := s.takeFree(ctx, step)
		if lease != nil || err != nil {
			return lease, err
		}
		numbers = numbers[len(step):]
	}
	return nil, nil
}

// takeFree tries one permit at a time: a second that it won would look taken to other tries.
func (s *Semaphore) takeFree(ctx context.Context, numbers []int) (*rwlock.Lease, error) {
	for {
		free, err := s.freeAmong(ctx, numbers)
		if len(free) == 0 {
			return nil, err
		}
		lease, err := s.try(ctx, free[0])
		if lease != nil || err != nil {
			return lease, err
		}
		numbers = free[1:]
	}
}

func (s *Semaphore) freeAmong(ctx context.Context, numbers []int) (free []int, err error) {
	isBusy := func(number int) (bool, error) { return s.permit(number).Busy(ctx) }
	next := 0
	for busy, err := range quorum.Each(numbers, isBusy) {
		if err != nil {
			return nil, err
		}
		if !busy {
			free = append(free, numbers[next])
		}
		next++
	}
	return free, nil
}
