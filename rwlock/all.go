package rwlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/node"
)

// DoAll is [RWLock.Do] under write leases on all the locks. Calls of it never deadlock
// with each other, in whatever order they list their locks. Of locks that are listed
// more than once, the first counts.
//
// The context of fn ends if any lease is lost, and [RWLock.FromContext] finds each in it.
// If one is lost before fn has begun, DoAll releases the others and starts again.
func DoAll(ctx context.Context, fn func(context.Context) error, locks ...*RWLock) error {
	ordered, err := lockingOrder(locks)
	if err != nil {
		return err
	}
	all := multiLock{locks: ordered, fn: fn}
	pauses := clock.NewBackOff(time.Millisecond, 100*time.Millisecond)
	for {
		err := all.doFrom(ctx, 0)
		interrupted := errors.Is(err, ErrLost) || errors.Is(err, errWaitFirst)
		if all.ran || !interrupted {
			return err
		}
		// The pause is random, so that two calls do not give way to each other for ever.
		_ = clock.Sleep(ctx, pauses.NextBackOff()) // if it is cut short, so is the next attempt
	}
}

// lockingOrder returns the locks without repeats, sorted by name.
func lockingOrder(locks []*RWLock) ([]*RWLock, error) {
	var ordered []*RWLock
	byName := map[string][]*RWLock{}
	for i, m := range locks {
		if m == nil {
			return nil, fmt.Errorf("%w: locks[%d] is nil; get one from New", node.ErrConfig, i)
		}
		if m.err != nil {
			return nil, m.err
		}
		isSameLock := func(other *RWLock) bool { return m.group.Overlaps(other.group) }
		if !slices.ContainsFunc(byName[m.name], isSameLock) {
			byName[m.name] = append(byName[m.name], m)
			ordered = append(ordered, m)
		}
	}
	// Rule: doall/one-order
	slices.SortFunc(ordered, func(a, b *RWLock) int { return cmp.Compare(a.name, b.name) })
	return ordered, nil
}

// errWaitFirst has a multiLock release what it holds, and start again.
var errWaitFirst = errors.New("a lock of the same name in another namespace is busy")

// A multiLock is one call of DoAll.
type multiLock struct {
	locks []*RWLock
	fn    func(context.Context) error
	ran   bool
}

// doFrom runs fn under the locks from the ith on. The context has the leases of the others.
func (all *multiLock) doFrom(ctx context.Context, i int) error {
	if i < len(all.locks) {
		lease, err := all.acquire(ctx, i)
		if err != nil {
			return err
		}
		return lease.Do(lease.parent, func(ctx context.Context) error { return all.doFrom(ctx, i+1) })
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	all.ran = true
	return all.fn(ctx)
}

// acquire takes the ith lock. Namespaces have no order on which all processes agree, so
// of the locks that share a name it waits only for the first. If another is busy, that
// becomes the first.
func (all *multiLock) acquire(ctx context.Context, i int) (*Lease, error) {
	m := all.locks[i]
	first := i
	for first > 0 && all.locks[first-1].name == m.name {
		first--
	}
	if first == i {
		return m.Lock(ctx)
	}
	lease, err := m.TryLock(ctx)
	mustWait := errors.Is(err, ErrBusy) || errors.Is(err, node.ErrNoQuorum)
	if !mustWait {
		return lease, err
	}
	all.locks[first], all.locks[i] = m, all.locks[first]
	return nil, errWaitFirst
}
