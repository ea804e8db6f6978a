// Package rwlock provides a read/write lock over a majority of Redis nodes.
//
// Taking the lock returns a [Lease], which renews itself, and tells its holder
// when it is lost before anybody else can enter. Waiters are served in the order
// of their arrival, adjacent readers together, and are woken by a push. While
// nobody else wants a lock, a group's readers share one grant, and its writers pass
// theirs on, with no round trip: see also [WithLinger].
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

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/lock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/scope"
	"github.com/quorate/quorate/node"
)

var (
	// ErrBusy means that the lock could not be had without waiting.
	ErrBusy = lock.ErrBusy
	// ErrLost means that a lease ended before it was unlocked. Such an error
	// never matches [node.ErrNoQuorum], though its text may give that as the cause.
	ErrLost = lock.ErrLost
	// ErrReleased means that a lease has been unlocked.
	ErrReleased = errors.New("lease released")
	// ErrAlreadyHeld means that the context comes from a live lease on the same
	// lock, so that waiting would be a deadlock.
	ErrAlreadyHeld = errors.New("already held by the lease of this context")
)

// An RWLock is a name and some options. It holds no resources and is safe for
// concurrent use; goroutines that share one exclude each other like any others.
type RWLock struct {
	group      *quorum.Group
	name       string // as it is stored, with its scope
	scope      string
	readLease  time.Duration
	writeLease time.Duration
	maxHold    time.Duration
	linger     time.Duration
	reentrant  bool
	err        error // in the arguments of New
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
		m.maxHold = d
		if d <= 0 {
			err := fmt.Errorf("%w: WithMaxHold is %v; use a positive time, or leave it out", node.ErrConfig, d)
			m.err = cmp.Or(m.err, err)
		}
	}
}

// WithLinger has the group keep the lock for up to d after the last Unlock, so that its
// next call in the same mode takes no round trip, and Unlock takes none either. It gives
// the lock up as soon as anybody else wants it. Zero, the default, is no lingering.
//
// Use it for a lock that is read often and written rarely, or that one process mostly has
// to itself. The price: a process that freezes or dies while it lingers keeps others
// out as if it held the lock, for up to a lease, and [RWLock.Inspect] shows it as a holder.
func WithLinger(d time.Duration) Option {
	return func(m *RWLock) {
		m.linger = min(d, forever)
		if d < 0 {
			m.err = cmp.Or(m.err, fmt.Errorf("%w: WithLinger is %v; use zero or a positive time", node.ErrConfig, d))
		}
	}
}

// forever is a time that can still be added to a clock's reading.
const forever = 100 * 365 * 24 * time.Hour

// Reentrant makes a call whose context comes from a live lease on this lock nest
// in that lease, instead of failing with [ErrAlreadyHeld]. Nested leases count as
// one: the lock is held until all are unlocked, for writing while any of them
// writes. A write lease cannot nest in a read lease.
func Reentrant() Option { return func(m *RWLock) { m.reentrant = true } }

// WithScope gives the lock a scope, for code that is built on locks, as the recipes
// are. Locks of one name in different scopes are unrelated, and the group's Observer
// hears only of those that have none. A scope is up to 64 bytes, without a colon.
// Errors call the lock by its scope, up to any slash.
func WithScope(s string) Option { return func(m *RWLock) { m.scope = s } }

func (m *RWLock) checkLease(option string, d time.Duration) time.Duration {
	if m.group != nil && (d < quorum.MinLease || d > m.group.Lease) {
		m.err = cmp.Or(m.err, fmt.Errorf("%w: %s is %v; use at least %v and at most the group's Lease, %v",
			node.ErrConfig, option, d, quorum.MinLease, m.group.Lease))
	}
	return d
}

// New returns the lock of the given name, which is any 1 to 1,024 bytes. It does
// no I/O. If an argument is wrong, every method says so with [node.ErrConfig].
func New(g *node.Group, name string, opts ...Option) *RWLock {
	m := &RWLock{group: quorum.GroupOf(g)}
	m.err = cmp.Or(quorum.CheckGroup(m.group), errs.CheckName("lock's name", name))
	for _, opt := range opts {
		opt(m)
	}
	m.err = cmp.Or(m.err, scope.Check(m.scope))
	m.name = scope.Join(m.scope, name)
	return m
}

// storedAs returns the lock of a stored name, with the default options.
func storedAs(g *quorum.Group, stored string) *RWLock { return &RWLock{group: g, name: stored} }

// Lock waits for a write lease. The context bounds the wait, not the hold.
func (m *RWLock) Lock(ctx context.Context) (*Lease, error) { return m.acquire(ctx, queue.Write, false) }

// RLock waits for a read lease. It does not overtake a waiting writer.
func (m *RWLock) RLock(ctx context.Context) (*Lease, error) { return m.acquire(ctx, queue.Read, false) }

// TryLock returns a write lease, or [ErrBusy] if it would have to wait for
// somebody. Without a majority of the nodes it returns [node.ErrNoQuorum].
func (m *RWLock) TryLock(ctx context.Context) (*Lease, error) {
	return m.acquire(ctx, queue.Write, true)
}

// TryRLock is [RWLock.TryLock] for a read lease.
func (m *RWLock) TryRLock(ctx context.Context) (*Lease, error) {
	return m.acquire(ctx, queue.Read, true)
}

// Do runs fn under a write lease, and unlocks afterwards, also on a panic. The
// context of fn ends when ctx does or the lease is lost.
//
// Once fn has run, the error is that of fn, and also matches [ErrLost] if the
// lease was lost. So [node.ErrNoQuorum], unless it is fn's own, means that fn has
// not run. A release that no majority takes is repeated in the background.
func (m *RWLock) Do(ctx context.Context, fn func(context.Context) error) error {
	return m.do(ctx, queue.Write, fn)
}

// RDo is [RWLock.Do] under a read lease.
func (m *RWLock) RDo(ctx context.Context, fn func(context.Context) error) error {
	return m.do(ctx, queue.Read, fn)
}

func (m *RWLock) do(ctx context.Context, mode queue.Mode, fn func(context.Context) error) error {
	lease, err := m.acquire(ctx, mode, false)
	if err != nil {
		return err
	}
	return lease.Do(lease.parent, fn) // which is ctx, with whatever the observer has added
}

// Do is the rest of [RWLock.Do] for a lease that you have already: it runs fn, and unlocks.
// The context of fn has the values of ctx. To put its spans under the hold's, pass [Lease.Context].
func (l *Lease) Do(ctx context.Context, fn func(context.Context) error) (err error) {
	defer func() {
		_ = l.unlock(ctx, true) // whatever keeps it from the nodes takes nothing from work that is done
		loss := l.Err()
		if errors.Is(loss, ErrLost) && !errors.Is(err, loss) { // a nested Do may have returned it already
			err = errors.Join(err, loss)
		}
	}()
	working, cancel := newContext(ctx, l)
	l.state.mu.Lock()
	l.bindLocked(cancel)
	l.state.mu.Unlock()
	return fn(working)
}

func (m *RWLock) acquire(ctx context.Context, mode queue.Mode, try bool) (*Lease, error) {
	if m.err != nil {
		return nil, m.err
	}
	if err := ctx.Err(); err != nil {
		return nil, wrap(m.name, err)
	}
	lease, err := m.nest(ctx, mode)
	if lease == nil && err == nil {
		lease, err = m.request(ctx, mode, try)
	}
	if err != nil {
		return nil, wrap(m.name, err)
	}
	return lease, nil
}

// request asks the nodes for the lock.
func (m *RWLock) request(ctx context.Context, mode queue.Mode, try bool) (*Lease, error) {
	if m.group.ShuttingDown() {
		return nil, node.ErrClosed
	}
	c, err := quorum.EnsureCoordinator(m.group, quorum.Locks, startCoordinator)
	if err != nil {
		return nil, err
	}
	ttl := cmp.Or(m.readLease, m.group.Lease)
	if mode == queue.Write {
		ttl = cmp.Or(m.writeLease, m.group.Lease)
	}
	s := &leaseState{driver: c.driver, reply: make(chan error, 1)}
	s.request.Spec = lock.Spec{
		Name: m.name, Mode: mode, TTL: ttl, MaxHold: m.maxHold, Linger: m.linger, Try: try, Caller: s,
	}
	s.first = Lease{state: s, parent: ctx, writes: mode == queue.Write}
	if err := s.acquire(ctx); err != nil {
		return nil, err
	}
	return &s.first, nil
}

// nest deals with a context that comes from a live lease on this lock. For any
// other it returns nothing.
func (m *RWLock) nest(ctx context.Context, mode queue.Mode) (*Lease, error) {
	for outer, ok := m.FromContext(ctx); ok; outer, ok = m.FromContext(outer.parent) {
		lease, err := m.nestIn(ctx, outer, mode)
		if lease != nil || err != nil {
			return lease, err
		}
	}
	return nil, nil
}

// FromContext returns the innermost lease on this lock from whose context ctx is
// derived. It finds each of the leases of [DoAll].
func (m *RWLock) FromContext(ctx context.Context) (*Lease, bool) {
	for outer, ok := FromContext(ctx); ok; outer, ok = FromContext(outer.parent) {
		sameName := m.err == nil && outer.state.request.Name == m.name
		if sameName && m.group.Overlaps(outer.state.driver.group) {
			return outer, true
		}
	}
	return nil, false
}

func (m *RWLock) nestIn(ctx context.Context, outer *Lease, mode queue.Mode) (*Lease, error) {
	s := outer.state
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checkLocked()
	if outer.err != nil {
		return nil, nil
	}
	writesInReader := mode == queue.Write && !s.writesLocked()
	if !m.reentrant || writesInReader {
		return nil, ErrAlreadyHeld
	}
	lease := &Lease{state: s, parent: ctx, writes: mode == queue.Write}
	s.nested = append(s.nested, lease)
	return lease, nil
}

func wrap(name string, err error) error {
	return fmt.Errorf("%s: %w", scope.Describe("lock", name), err)
}
