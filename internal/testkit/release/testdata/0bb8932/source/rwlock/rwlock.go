// Package rwlock provides a read/write lock over a majority of Redis nodes.
//
// Taking the lock yields a [Lease], which renews itself, and tells its holder
// when it is lost before anybody else can enter. Waiters are served in the order
// of their arrival, adjacent readers together, and are woken by a push.
//
// [RWLock.Do] is the simplest way to use it. A process can always be paused
// between checking its lease and acting on it, so a write that must never come
// late also needs a fencing token: see [Lease.Token].
package rwlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

var (
	// ErrBusy means that the lock could not be had without waiting.
	ErrBusy = errors.New("busy")
	// ErrLost means that a lease ended before it was unlocked.
	ErrLost = errors.New("lease lost")
	// ErrReleased means that a lease has been unlocked.
	ErrReleased = errors.New("lease released")
	// ErrAlreadyHeld means that the context comes from a live lease on the same
	// lock, so that waiting would be a deadlock.
	ErrAlreadyHeld = errors.New("already held by the lease of this context")
)

// An RWLock is a name and some options. It holds no resources and is safe for
// concurrent use; goroutines that share one exclude each other like any others.
type RWLock struct {
	group                 *link.Group
	name                  string
	readLease, writeLease time.Duration
	maxHold               time.Duration
	reentrant             bool
	err                   error // in the arguments of New
}

// An Option configures an RWLock.
type Option func(*RWLock)

// WithWriteLease sets how long a write lease outlives a holder that has died. It
// must be at least 100 ms, and at most the group's lease, which is the default.
func WithWriteLease(d time.Duration) Option {
	return func(m *RWLock) { m.writeLease = m.checkLease("WithWriteLease", d) }
}

// WithReadLease is [WithWriteLease] for read leases.
func WithReadLease(d time.Duration) Option {
	return func(m *RWLock) { m.readLease = m.checkLease("WithReadLease", d) }
}

// WithMaxHold ends each lease after d, with [ErrLost], and releases the lock.
func WithMaxHold(d time.Duration) Option {
	return func(m *RWLock) {
		if m.maxHold = d; d <= 0 {
			m.err = cmp.Or(m.err, fmt.Errorf("%w: WithMaxHold is %v; use a positive time, or leave it out", node.ErrConfig, d))
		}
	}
}

// Reentrant makes a call whose context comes from a live lease on this lock nest
// in that lease, instead of failing with [ErrAlreadyHeld]. Nested leases count as
// one: the lock is held until all are unlocked, for writing while any of them
// writes. A write lease cannot nest in a read lease.
func Reentrant() Option { return func(m *RWLock) { m.reentrant = true } }

func (m *RWLock) checkLease(option string, d time.Duration) time.Duration {
	if m.group != nil && (d < link.MinLease || d > m.group.Lease) {
		m.err = cmp.Or(m.err, fmt.Errorf("%w: %s is %v; use at least %v and at most the group's Lease, %v",
			node.ErrConfig, option, d, link.MinLease, m.group.Lease))
	}
	return d
}

// New returns the lock of the given name, which is any 1 to 1,024 bytes. It does
// no I/O. If an argument is wrong, every method says so with [node.ErrConfig].
func New(g *node.Group, name string, opts ...Option) *RWLock {
	m := &RWLock{group: link.Of(g), name: name}
	m.err = cmp.Or(link.CheckGroup(m.group), link.CheckName("lock's name", name))
	for _, opt := range opts {
		opt(m)
	}
	return m
}

// Lock waits for a write lease. The context bounds the wait, not the hold.
func (m *RWLock) Lock(ctx context.Context) (*Lease, error) { return m.acquire(ctx, store.Write, false) }

// RLock waits for a read lease. It does not overtake a waiting writer.
func (m *RWLock) RLock(ctx context.Context) (*Lease, error) { return m.acquire(ctx, store.Read, false) }

// TryLock returns a write lease, or [ErrBusy] if it would have to wait for
// somebody. Without a majority of the nodes it returns [node.ErrNoQuorum].
func (m *RWLock) TryLock(ctx context.Context) (*Lease, error) {
	return m.acquire(ctx, store.Write, true)
}

// TryRLock is [RWLock.TryLock] for a read lease.
func (m *RWLock) TryRLock(ctx context.Context) (*Lease, error) {
	return m.acquire(ctx, store.Read, true)
}

// Do runs fn under a write lease, and unlocks afterwards, also on a panic. The
// context of fn ends when ctx does or the lease is lost. If it was lost, the
// error matches [ErrLost] as well as that of fn.
func (m *RWLock) Do(ctx context.Context, fn func(context.Context) error) error {
	return m.do(ctx, store.Write, fn)
}

// RDo is [RWLock.Do] under a read lease.
func (m *RWLock) RDo(ctx context.Context, fn func(context.Context) error) error {
	return m.do(ctx, store.Read, fn)
}

func (m *RWLock) do(ctx context.Context, mode store.Mode, fn func(context.Context) error) (err error) {
	lease, err := m.acquire(ctx, mode, false)
	if err != nil {
		return err
	}
	defer func() {
		// That ctx has ended, or that fn has unlocked, takes nothing from work that is done.
		if unlock := lease.Unlock(ctx); errors.Is(unlock, ErrLost) || errors.Is(unlock, node.ErrNoQuorum) {
			err = errors.Join(err, unlock)
		}
	}()
	lease.hold.mu.Lock()
	working := lease.bindLocked(ctx)
	lease.hold.mu.Unlock()
	return fn(working)
}

func (m *RWLock) acquire(ctx context.Context, mode store.Mode, try bool) (*Lease, error) {
	if m.err != nil {
		return nil, m.err
	}
	lease, err := m.nest(ctx, mode)
	if lease == nil && err == nil {
		lease, err = m.claim(ctx, mode, try)
	}
	if err != nil {
		return nil, wrap(m.name, err)
	}
	return lease, nil
}

// nest deals with a context that comes from a live lease on this lock. For any
// other it returns nothing.
func (m *RWLock) nest(ctx context.Context, mode store.Mode) (*Lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for outer, ok := FromContext(ctx); ok; outer, ok = FromContext(outer.parent) {
		if h := outer.hold; h.claim.name == m.name && m.group.Overlaps(h.coordinator.group) {
			if lease, err := m.nestIn(ctx, outer, mode); lease != nil || err != nil {
				return lease, err
			}
		}
	}
	return nil, nil
}

func (m *RWLock) nestIn(ctx context.Context, outer *Lease, mode store.Mode) (*Lease, error) {
	h := outer.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	switch h.checkLocked(); {
	case outer.err != nil:
		return nil, nil
	case !m.reentrant || mode == store.Write && !h.writesLocked():
		return nil, ErrAlreadyHeld
	}
	lease := &Lease{hold: h, parent: ctx, writes: mode == store.Write}
	h.leases = append(h.leases, lease)
	return lease, nil
}

func (m *RWLock) claim(ctx context.Context, mode store.Mode, try bool) (*Lease, error) {
	g := m.group
	c, err := link.Attach(g, link.Locks, startCoordinator)
	if err != nil {
		return nil, err
	}
	term := m.readLease
	if mode == store.Write {
		term = m.writeLease
	}
	h := &hold{coordinator: c, reply: make(chan error, 1)}
	h.claim = claim{name: m.name, mode: mode, term: cmp.Or(term, g.Lease), maxHold: m.maxHold, try: try, owner: h}
	h.first = Lease{hold: h, parent: ctx, writes: mode == store.Write}
	h.leases = append(h.lone[:0], &h.first)
	if err := h.acquire(ctx, mode == store.Write); err != nil {
		return nil, err
	}
	return &h.first, nil
}

func wrap(name string, err error) error { return fmt.Errorf("lock %q: %w", name, err) }
