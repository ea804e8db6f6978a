package rwlock

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
)

// A Lease is one acquisition of a lock. It renews itself until it is unlocked or
// lost. Any goroutine may use it, and unlock it.
type Lease struct {
	hold   *hold
	parent context.Context //nolint:containedctx // supplies the values of Context

	// The hold's mutex guards these.
	writes   bool
	unlocked bool
	err      error
	ctx      context.Context //nolint:containedctx // made on first use
	cancels  []context.CancelCauseFunc
}

type leaseKey struct{}

// FromContext returns the innermost lease from whose context ctx is derived. The
// context that Do and RDo pass to their function is such a one.
func FromContext(ctx context.Context) (*Lease, bool) {
	l, ok := ctx.Value(leaseKey{}).(*Lease)
	return l, ok
}

// Context returns a context that is cancelled when the lease ends, with Err as
// its cause. It has the values, but not the deadline, of the one given to Lock.
func (l *Lease) Context() context.Context {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	if l.ctx == nil {
		l.ctx = l.bindLocked(context.WithoutCancel(l.parent))
	}
	l.hold.checkLocked()
	return l.ctx
}

// bindLocked returns a child of ctx that carries the lease and ends with it.
func (l *Lease) bindLocked(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, leaseKey{}, l))
	if l.cancels = append(l.cancels, cancel); l.err != nil {
		cancel(l.err)
	}
	return ctx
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
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	l.hold.checkLocked()
	return l.err
}

// Deadline returns when the lease ends unless it is renewed.
func (l *Lease) Deadline() time.Time {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	return l.hold.coordinator.group.Clock.Wall(l.hold.end)
}

// Unlock ends the lease and releases the lock. It does both even if ctx has
// ended; ctx only bounds the wait for a majority to confirm. It returns
// [ErrLost] if the lease had been lost, and [ErrReleased] the second time.
func (l *Lease) Unlock(ctx context.Context) error {
	h := l.hold
	h.mu.Lock()
	h.checkLocked()
	again, loss, wrote := l.unlocked, l.err, l.writes
	l.unlocked = true
	l.endLocked(ErrReleased)
	h.leases = slices.DeleteFunc(h.leases, func(other *Lease) bool { return other == l })
	last := len(h.leases) == 0
	if last && loss == nil {
		h.observeEnd()
	}
	h.mu.Unlock()

	c := h.coordinator
	switch {
	case again:
		return wrap(h.claim.name, ErrReleased)
	case !last:
		if wrote {
			c.send(&modeChange{lease: l, reply: make(chan error, 1)})
		}
		return loss
	case loss != nil:
		c.send((*abandonment)(h))
		return loss
	}
	began := c.group.Clock.Now()
	if !c.send((*unlocking)(h)) {
		return nil // Close has released it
	}
	var err error
	select {
	case err = <-h.reply:
	case <-ctx.Done():
		err = c.group.Blame(ctx, link.Locks, began)
	}
	if err != nil {
		return fmt.Errorf("unlock %q: %w", h.claim.name, err)
	}
	return nil
}

// Downgrade turns a write lease into a read lease, with no gap in which another
// writer could enter. The lease stops being a writer's at once; ctx bounds the
// wait for a majority to let other readers in. On a read lease it does nothing.
func (l *Lease) Downgrade(ctx context.Context) error {
	l.hold.mu.Lock()
	l.writes = false
	l.hold.mu.Unlock()
	return l.change(ctx, false)
}

// TryUpgrade turns the lock's only read lease into a write lease, ahead of any
// waiters. With other readers it returns [ErrBusy]. After any error but the end
// of the lease, the lease still reads. On a write lease it does nothing.
func (l *Lease) TryUpgrade(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return l.change(ctx, true)
}

func (l *Lease) change(ctx context.Context, upgrade bool) error {
	if err := l.Err(); err != nil {
		return err
	}
	c, m := l.hold.coordinator, &modeChange{lease: l, upgrade: upgrade, reply: make(chan error, 1)}
	began := c.group.Clock.Now()
	if !c.send(m) {
		return l.Err()
	}
	select {
	case err := <-m.reply:
		return err
	case <-ctx.Done():
		// The coordinator settles the race, so that the answer matches the lease's mode.
		c.send(withdrawal{m, wrap(l.hold.claim.name, c.group.Blame(ctx, link.Locks, began))})
		return <-m.reply
	}
}
