// Package semaphore limits how many callers, among all processes, do something at once.
//
// Each permit is a write lock of its own. Counting on each node would not do: with two
// permits and three nodes, three callers can each be counted by a different majority.
// One more lock is the queue, whose holder is the only caller that waits for a permit.
package semaphore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// MaxPermits is the most permits that a semaphore can have.
const MaxPermits = 1000

// scope is that of the queue. A permit's has a slash and its number after it.
const scope = "semaphore"

// A Semaphore is a name and a number of permits. It holds no resources and is safe for
// concurrent use. Goroutines that share one find free permits sooner.
type Semaphore struct {
	group   *node.Group
	name    string
	permits int
	queue   *rwlock.RWLock
	turn    atomic.Uint32 // picks the permit to try first, so that our own callers do not meet
	err     error         // in the arguments of New

	searchers atomic.Int32 // callers of Acquire that search before they join the queue
}

// New returns the semaphore of the given name, which is any 1 to 1,024 bytes, with 1 to
// 1,000 permits. Clients that disagree on permits never hold more than the larger number.
//
// It does no I/O. If an argument is wrong, every method says so with [node.ErrConfig].
func New(g *node.Group, name string, permits int) *Semaphore {
	s := &Semaphore{group: g, name: name, permits: permits, queue: rwlock.New(g, name, rwlock.WithScope(scope))}
	s.turn.Store(rand.Uint32())
	s.err = cmp.Or(quorum.CheckGroup(quorum.GroupOf(g)), errs.CheckName("semaphore's name", name), checkPermits(permits))
	return s
}

func checkPermits(permits int) error {
	if permits < 1 || permits > MaxPermits {
		return fmt.Errorf("%w: the semaphore has %d permits; give it 1 to 1,000", node.ErrConfig, permits)
	}
	return nil
}

// Acquire waits for a permit, behind those who asked earlier. Unlock the lease to give it
// back. The context bounds the wait, not the hold. If it comes from leases on all of the
// permits, so that waiting would be a deadlock, the error is [rwlock.ErrAlreadyHeld].
func (s *Semaphore) Acquire(ctx context.Context) (*rwlock.Lease, error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	lease, err := s.takeWithoutQueueing(ctx)
	if lease != nil || isEndOf(ctx, err) {
		return lease, err
	}
	place, err := s.queue.Lock(ctx)
	if err != nil {
		return nil, err
	}
	// The queue only keeps the order, so its loss is no reason to stop waiting, or to fail.
	_ = place.Do(ctx, func(context.Context) error {
		lease, err = s.await(ctx)
		return nil
	})
	return lease, err
}

// TryAcquire returns a permit, or [rwlock.ErrBusy] if none is free or somebody is in the
// queue. Without a majority of the nodes it returns [node.ErrNoQuorum].
func (s *Semaphore) TryAcquire(ctx context.Context) (*rwlock.Lease, error) {
	if err := s.check(ctx); err != nil {
		return nil, err
	}
	lease, err := s.tryOne(ctx)
	if lease != nil || err != nil {
		return lease, err
	}
	lease, err = s.search(ctx, s.permits)
	if lease != nil || err != nil {
		return lease, err
	}
	return nil, s.wrap(rwlock.ErrBusy)
}

// Do runs fn with a permit, and gives that back afterwards. Its context and errors are
// those of [rwlock.RWLock.Do].
func (s *Semaphore) Do(ctx context.Context, fn func(context.Context) error) error {
	lease, err := s.Acquire(ctx)
	if err != nil {
		return err
	}
	return lease.Do(ctx, fn)
}

func (s *Semaphore) check(ctx context.Context) error {
	if s.err != nil {
		return s.err
	}
	if _, nested := rwlock.FromContext(ctx); !nested {
		return nil
	}
	for number := range s.permits {
		held, ok := s.permit(number).FromContext(ctx)
		if !ok || held.Err() != nil {
			return nil
		}
	}
	return s.wrap(rwlock.ErrAlreadyHeld)
}

// isEndOf reports whether err is the end of ctx. Any other error of a try or a search comes
// again in the wait that follows, if it lasts. But that wait would not say which nodes were silent.
func isEndOf(ctx context.Context, err error) bool {
	return err != nil && errors.Is(err, ctx.Err())
}

// takeWithoutQueueing returns no lease if the caller is to join the queue. One taken permit is
// no reason to join: the queue serves one caller at a time, and all who come meanwhile must
// join it too, however many permits are free.
func (s *Semaphore) takeWithoutQueueing(ctx context.Context) (*rwlock.Lease, error) {
	lease, err := s.tryOne(ctx)
	if lease != nil || err != nil {
		return lease, err
	}
	searchers := s.searchers.Add(1)
	defer s.searchers.Add(-1)
	if s.permits == 1 || searchers > maxSearchers {
		return nil, nil
	}
	return s.search(ctx, min(s.permits, newcomerSampleSize))
}

// tryOne is the usual path: it tries one permit, and meanwhile asks whether anybody is in
// the queue. It returns ErrBusy if so, and nothing if that permit is taken.
func (s *Semaphore) tryOne(ctx context.Context) (*rwlock.Lease, error) {
	var queued bool
	var queueErr error
	var asking sync.WaitGroup
	asking.Go(func() { queued, queueErr = s.queue.Busy(ctx) })
	lease, err := s.try(ctx, int(s.turn.Add(1)%uint32(s.permits)))
	asking.Wait()

	// Rule: semaphore/nobody-passes-the-queue
	if queued {
		queueErr = s.wrap(rwlock.ErrBusy)
	}
	if queueErr != nil {
		giveBack(ctx, lease)
		return nil, queueErr
	}
	return lease, err
}

// try returns nothing if the permit is taken.
func (s *Semaphore) try(ctx context.Context, number int) (*rwlock.Lease, error) {
	lease, err := s.permit(number).TryLock(ctx)
	if isTaken(err) {
		return nil, nil
	}
	return lease, err
}

func isTaken(err error) bool {
	return errors.Is(err, rwlock.ErrBusy) || errors.Is(err, rwlock.ErrAlreadyHeld)
}

func (s *Semaphore) permit(number int) *rwlock.RWLock {
	return rwlock.New(s.group, s.name, rwlock.WithScope(scope+"/"+strconv.Itoa(number)))
}

// giveBack unlocks a lease that is not needed, if any, and does not wait for the nodes.
func giveBack(ctx context.Context, lease *rwlock.Lease) {
	if lease != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		_ = lease.Unlock(ended)
	}
}

func (s *Semaphore) wrap(err error) error { return fmt.Errorf("%s %q: %w", scope, s.name, err) }
