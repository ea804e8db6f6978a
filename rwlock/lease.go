package rwlock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/scope"
)

// A Lease is one acquisition of a lock. It renews itself until it is unlocked or
// lost. Any goroutine may use it, and unlock it.
type Lease struct {
	state  *leaseState
	parent context.Context //nolint:containedctx // supplies the values of Context

	// The state's mutex guards these.
	writes   bool
	unlocked bool
	err      error
	ctx      context.Context //nolint:containedctx // made on first use
	cancels  []context.CancelCauseFunc
}

// Context returns a context that is cancelled when the lease ends, with Err as
// its cause. It has the values, but not the deadline, of the one given to Lock.
func (l *Lease) Context() context.Context {
	l.state.mu.Lock()
	defer l.state.mu.Unlock()
	if l.ctx == nil {
		ctx, cancel := newContext(context.WithoutCancel(l.parent), l)
		l.ctx = ctx
		l.bindLocked(cancel)
	}
	l.state.checkLocked()
	return l.ctx
}

// bindLocked has cancel called when the lease ends.
func (l *Lease) bindLocked(cancel context.CancelCauseFunc) {
	l.cancels = append(l.cancels, cancel)
	if l.err != nil {
		cancel(l.err)
	}
}

func (l *Lease) endLocked(cause error) {
	if l.err == nil {
		l.err = cause
		for _, cancel := range l.cancels {
			cancel(cause)
		}
	}
}

// Done returns a channel that is closed when the lease ends.
func (l *Lease) Done() <-chan struct{} { return l.Context().Done() }

// Err returns nil exactly while the lease is safe to act on. After that it
// matches [ErrLost] or [ErrReleased]. It reads the clock, so it is right even
// straight after the process was paused.
func (l *Lease) Err() error {
	l.state.mu.Lock()
	defer l.state.mu.Unlock()
	l.state.checkLocked()
	return l.err
}

// Deadline returns when the lease ends unless it is renewed.
func (l *Lease) Deadline() time.Time {
	l.state.mu.Lock()
	defer l.state.mu.Unlock()
	return l.state.driver.group.Clock.Wall(l.state.validity.End)
}

// Unlock ends the lease and releases the lock. It does both even if ctx has
// ended; ctx only bounds the wait for a majority to confirm. It returns
// [ErrLost] if the lease had been lost, and [ErrReleased] the second time.
func (l *Lease) Unlock(ctx context.Context) error { return l.unlock(ctx, false) }

// unlock, if it fails fast, does not wait for a lost quorum to return. The release is
// repeated in the background all the same.
func (l *Lease) unlock(ctx context.Context, failFast bool) error {
	s := l.state
	s.mu.Lock()
	now := s.checkLocked()
	unlockedBefore := l.unlocked
	loss := l.err
	l.unlocked = true
	l.endLocked(ErrReleased)
	s.nested = slices.DeleteFunc(s.nested, func(other *Lease) bool { return other == l })
	wasLast := s.allUnlockedLocked()
	wasLastWriter := l.writes && !s.writesLocked()
	reportedAt := s.reportedAt
	firstWrites := s.first.writes
	s.mu.Unlock()

	var err error
	switch {
	case unlockedBefore:
		return wrap(s.request.Name, ErrReleased)
	case loss != nil:
		if wasLast {
			s.driver.send(abandon{state: s})
		}
		return loss
	case wasLast:
		if reportedAt != 0 { // deferred, so that nothing in the hook can hold up the release
			defer s.driver.group.Hooks.End(s.span, nil)
			defer s.driver.group.Hooks.LeaseUnlocked(s.request.Name, firstWrites, now.Sub(reportedAt))
		}
		err = s.release(ctx, failFast, now)
	case wasLastWriter:
		err = l.admitReaders(ctx, failFast, now)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", describeUnlock(s.request.Name), err)
	}
	return nil
}

func describeUnlock(stored string) string {
	in, name := scope.Split(stored)
	if in == "" {
		return fmt.Sprintf("unlock %q", name)
	}
	return "unlock " + scope.Describe("lock", stored)
}
