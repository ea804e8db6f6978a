package rwlock

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/internal/callback"
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock"
	"github.com/quorate/quorate/internal/quorum"
)

// A leaseState is where a request meets its callers: one lease, or several if they nest.
// It is shared rather than owned by the loop, because Err must be right at once after a
// pause, before the loop has run again.
type leaseState struct {
	driver *driver
	reply  chan error // to the acquisition, and later to the Unlock
	first  Lease      // the one that was acquired

	publisher atomic.Pointer[publisher] // from the first Publish on

	// Only the loop touches these, apart from the request's Spec.
	request lock.Request
	changes []*modeChange // that wait for their answer

	mu         sync.Mutex
	nested     []*Lease // the other leases, until they are unlocked
	validity   lock.Validity
	loss       error
	reportedAt clock.Time    // when the observer was told of the acquisition, or zero
	span       callback.Span // of the hold
	downgrades uint64
	token      uint64 // once it has been asked for, until the next downgrade
}

// acquire asks for the lock, waits for the result, and tells the observer.
func (s *leaseState) acquire(ctx context.Context) error {
	g := s.driver.group
	began := g.Clock.Now()
	wait := g.Hooks.LockWaitStarted(ctx, s.request.Name, s.first.writes)
	err := s.awaitAcquired(ctx, began)
	if !g.Hooks.WatchesLocks() {
		return err
	}
	now := g.Clock.Now()
	hookReturned := false
	defer func() {
		if err == nil && !hookReturned { // it has ended the goroutine, so nobody gets the lease
			s.driver.send(abandon{state: s})
		}
	}()
	g.Hooks.End(wait, err)
	g.Hooks.LockWaited(s.request.Name, s.first.writes, now.Sub(began), err)
	if err != nil {
		return err
	}
	parent, span := g.Hooks.LeaseStarted(ctx, s.request.Name, s.first.writes)
	hookReturned = true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.first.parent = parent
	s.span = span
	s.reportedAt = now
	s.reportLossLocked() // one that has come meanwhile
	return nil
}

func (s *leaseState) awaitAcquired(ctx context.Context, began clock.Time) error {
	g := s.driver.group
	// After a suspend, the ticket would be from the past and jump the queue.
	syncClocks := g.AwaitClocks
	if s.request.Try {
		syncClocks = g.SyncClocks
	}
	if err := syncClocks(ctx, quorum.Locks); err != nil {
		return err
	}
	if err := s.driver.loop.Send(acquire{state: s}); err != nil {
		return err
	}
	select {
	case err := <-s.reply:
		return err
	case <-ctx.Done():
		s.driver.send(abandon{state: s}) // which also hands back a grant that has just come
		return g.ContextError(ctx, quorum.Locks, began)
	}
}

// release waits for a majority to drop the entry.
func (s *leaseState) release(ctx context.Context, failFast bool, began clock.Time) error {
	var m message = release{state: s}
	if failFast {
		m = releaseFailFast{state: s}
	}
	if err := s.driver.loop.Send(m); err != nil {
		return nil // Close has released it
	}
	select {
	case err := <-s.reply:
		return err
	case <-ctx.Done():
		return s.driver.group.ContextError(ctx, quorum.Locks, began)
	}
}

// answer wakes the caller. If there is still an unread answer, the caller has left.
func (s *leaseState) answer(err error) {
	s.driver.loop.Callers.Answered(1)
	select {
	case s.reply <- err:
	default:
	}
}

// setValidity moves the leases' end, unless somebody may already have seen it pass.
func (s *leaseState) setValidity(v lock.Validity) (inTime bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loss == nil {
		s.validity = v
	}
	return s.loss == nil
}

// checkLocked ends the leases if their time has passed, and returns the time.
func (s *leaseState) checkLocked() clock.Time {
	now := s.driver.group.Clock.Now()
	if now >= s.validity.End {
		s.loseLocked(s.validity.ExpiryCause())
	}
	return now
}

func (s *leaseState) lose(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loseLocked(cause)
}

func (s *leaseState) loseLocked(cause error) {
	if s.loss != nil || s.allUnlockedLocked() {
		return
	}
	s.loss = wrap(s.request.Name, cause)
	s.first.endLocked(s.loss)
	for _, l := range s.nested {
		l.endLocked(s.loss)
	}
	s.reportLossLocked()
}

// reportLossLocked only queues the hook.
func (s *leaseState) reportLossLocked() {
	if s.reportedAt != 0 && s.loss != nil {
		g := s.driver.group
		g.Hooks.EndLater(s.span, s.loss)
		g.Hooks.LeaseLost(s.request.Name, s.first.writes, g.Clock.Now().Sub(s.reportedAt), s.loss)
	}
}

// expired reports whether the leases have ended for want of a renewal.
func (s *leaseState) expired() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Is(s.loss, lock.ErrNotRenewed)
}

func (s *leaseState) allUnlockedLocked() bool { return s.first.unlocked && len(s.nested) == 0 }

// writesLocked reports whether any lease writes that has not been unlocked.
func (s *leaseState) writesLocked() bool {
	writes := func(l *Lease) bool { return l.writes && !l.unlocked }
	return writes(&s.first) || slices.ContainsFunc(s.nested, writes)
}
