package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

const (
	// shortLease lets a row outlast its leases. It makes five times the default's renewals.
	shortLease = 6 * time.Second
	// renewalPeriod is a third of the default lease: one probe, and one renewal.
	renewalPeriod = 10 * time.Second

	holdingGroups = 200
	handOffGroups = 5000
	waitingGroups = 500
	readingGroups = 2000
	manyReaders   = 10_000
)

var errTwoHolders = errors.New("two holders at once")

func init() {
	scenarios = append(scenarios, scenario{
		name:   "fleet-read-names",
		about:  "200 groups hold read leases on the same 200 names, against one name",
		groups: holdingGroups,
		lease:  shortLease,
		run:    holdManyNames,
	}, scenario{
		name:   "fleet-handoff",
		about:  "a write lock goes from group to group among 5,000, against 10; then the nodes pause for 2 s",
		groups: handOffGroups,
		run:    handOffAmongMany,
	}, scenario{
		name:   "fleet-waiting",
		about:  "500 groups wait for one lock, against being idle",
		groups: waitingGroups,
		run:    waitInLine,
	}, scenario{
		name:  "fleet-close",
		about: "a group closes with 200,000 leases",
		run:   closeWithManyLeases,
	}, scenario{
		name:  "fleet-readers-one-group",
		about: "10,000 readers of one name in one group, and a writer",
		lease: shortLease,
		run:   func(ctx context.Context, f *fleet) error { return readOneName(ctx, f, 1) },
	}, scenario{
		name:   "fleet-readers-spread",
		about:  "10,000 readers of one name in 2,000 groups, and a writer",
		groups: readingGroups,
		lease:  shortLease,
		run:    func(ctx context.Context, f *fleet) error { return readOneName(ctx, f, f.scale(readingGroups)) },
	})
}

func numberedLock(g *node.Group, i int) *rwlock.RWLock { return rwlock.New(g, "lock"+strconv.Itoa(i)) }

func holdManyNames(ctx context.Context, f *fleet) error {
	groups, err := f.connectMany(ctx, f.scale(holdingGroups))
	if err != nil {
		return err
	}
	// hold has every group read the names from first up to end, besides those that it has.
	hold := func(first, end int) (cost, error) {
		names := end - first
		err := forEach(len(groups)*names, batchFillers, func(i int) error {
			_, err := numberedLock(groups[i/names], first+i%names).RLock(ctx)
			return err
		})
		if err != nil {
			return cost{}, err
		}
		return f.observe(ctx, fmt.Sprintf("%d groups hold %d names", len(groups), end), time.Second, shortLease)
	}
	one, err := hold(0, 1)
	if err != nil {
		return err
	}
	many, err := hold(1, f.scale(200))
	if err != nil {
		return err
	}
	f.reportAgainst("node CPU, over that for one name", many.nodeCPU()/one.nodeCPU(), atMost(2))
	f.report("node bytes, over those for one name", many.nodeBytes()/one.nodeBytes())
	return nil
}

// A hotLock is one name that goroutines take in turn, with no hold.
type hotLock struct {
	inside   occupancy
	handOffs atomic.Int64
	errors   atomic.Int64
	violated atomic.Bool
}

// contend has each group take the lock again and again, until stop is called.
func (h *hotLock) contend(ctx context.Context, groups []*node.Group) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var contenders sync.WaitGroup
	for _, g := range groups {
		contenders.Go(func() {
			lock := numberedLock(g, 0)
			for ctx.Err() == nil {
				err := lock.Do(ctx, h.enter)
				if err != nil && ctx.Err() == nil {
					h.errors.Add(1)
				}
			}
		})
	}
	return func() {
		cancel()
		contenders.Wait()
	}
}

func (h *hotLock) enter(context.Context) error {
	if !h.inside.enter(writing) {
		h.violated.Store(true)
	}
	h.handOffs.Add(1)
	h.inside.leave(writing)
	return nil
}

func handOffAmongMany(ctx context.Context, f *fleet) error {
	const fewGroups = 10
	const window = 5 * time.Second
	var lock hotLock
	observe := func(name string, warmUp time.Duration) (throughput, error) {
		return f.observeRate(ctx, name, warmUp, window, &lock.handOffs)
	}
	groups, err := f.connectMany(ctx, fewGroups)
	if err != nil {
		return err
	}
	stop := lock.contend(ctx, groups)
	few, err := observe("10 groups", time.Second)
	stop()
	if err != nil {
		return err
	}
	if err := forEach(len(groups), connectors, func(i int) error { return groups[i].Close() }); err != nil {
		return err
	}
	groups, err = f.connectMany(ctx, f.scale(handOffGroups))
	if err != nil {
		return err
	}
	lock.contend(ctx, groups)
	many, err := observe(fmt.Sprintf("%d groups", len(groups)), 3*time.Second)
	if err != nil {
		return err
	}
	f.report("hand-offs a second among 10", few.rate)
	f.report(fmt.Sprint("hand-offs a second among ", len(groups)), many.rate)
	f.report("node µs a hand-off among 10", few.nodeMicroseconds())
	f.reportAgainst("node CPU a hand-off, over that among 10",
		many.nodeMicroseconds()/few.nodeMicroseconds(), atMost(1.5))

	if err := f.pauseNodes(ctx, 2*time.Second); err != nil {
		return err
	}
	recovering, err := observe("straight after the pause", 0)
	if err != nil {
		return err
	}
	recovered, err := observe("after that", 0)
	if err != nil {
		return err
	}
	f.report("rate straight after the pause, over that before", recovering.rate/many.rate)
	f.reportAgainst("rate after that, over that before", recovered.rate/many.rate, atLeast(0.8))
	f.reportAgainst("calls that failed", float64(lock.errors.Load()), atMost(0))
	if lock.violated.Load() {
		return errTwoHolders
	}
	return nil
}

func waitInLine(ctx context.Context, f *fleet) error {
	groups, err := f.connectMany(ctx, f.scale(waitingGroups))
	if err != nil {
		return err
	}
	holder, err := f.connect(ctx)
	if err != nil {
		return err
	}
	_, err = numberedLock(holder, 0).Lock(ctx)
	if err != nil {
		return err
	}
	idle, err := f.observe(ctx, fmt.Sprintf("%d idle groups", len(groups)), time.Second, renewalPeriod)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, g := range groups {
		go func() {
			_, err := numberedLock(g, 0).Lock(ctx)
			fail(cmp.Or(err, errTwoHolders))
		}()
	}
	waiting, err := f.observe(ctx, fmt.Sprintf("%d waiting groups", len(groups)), 2500*time.Millisecond, renewalPeriod)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	idleCalls := idle.nodeCalls() / float64(len(groups))
	waitingCalls := waiting.nodeCalls() / float64(len(groups))
	f.report("calls a second from an idle group to a node", idleCalls)
	f.report("calls a second from a waiting group to a node", waitingCalls)
	f.reportAgainst("calls a second that waiting adds", waitingCalls-idleCalls, atMost(1))
	f.report("µs a call while they wait", waiting.microsecondsPerCall())
	f.report("node CPU, over that when idle", waiting.nodeCPU()/idle.nodeCPU())
	return nil
}

func closeWithManyLeases(ctx context.Context, f *fleet) error {
	leases := f.scale(200_000)
	owner, ownerErr := f.connect(ctx)
	successor, successorErr := f.connect(ctx)
	if err := errors.Join(ownerErr, successorErr); err != nil {
		return err
	}
	start := time.Now()
	_, err := f.phase(ctx, fmt.Sprintf("taking %d leases", leases), func() error {
		return forEach(leases, batchFillers, func(i int) error {
			_, err := numberedLock(owner, i).Lock(ctx)
			return err
		})
	})
	if err != nil {
		return err
	}
	closing, err := f.phase(ctx, "Close", owner.Close)
	if err != nil {
		return err
	}
	var locked atomic.Int64
	_, err = f.phase(ctx, "another group tries every name", func() error {
		return forEach(leases, batchFillers, func(i int) error {
			_, err := numberedLock(successor, i).TryLock(ctx)
			if errors.Is(err, rwlock.ErrBusy) {
				locked.Add(1)
				return nil
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	f.report("Close, ms", milliseconds(closing.elapsed))
	f.reportAgainst("names still locked", float64(locked.Load()), atMost(0))
	// Any later, and a name that Close left locked may have expired.
	f.reportAgainst("seconds from the first lease to the last try", time.Since(start).Seconds(),
		atMost(successor.Lease().Seconds()))
	return nil
}

// A readership is many readers of one name, and one writer.
type readership struct {
	groups []*node.Group
	writer *rwlock.RWLock
	leases []*rwlock.Lease
	inside occupancy
}

func (r *readership) admitReaders(ctx context.Context) error {
	return forEach(len(r.leases), len(r.leases), func(i int) (err error) {
		r.leases[i], err = numberedLock(r.groups[i%len(r.groups)], 0).RLock(ctx)
		if err == nil && !r.inside.enter(reading) {
			return errTwoHolders
		}
		return err
	})
}

func (r *readership) releaseReaders(ctx context.Context) error {
	return forEach(len(r.leases), len(r.leases), func(i int) error {
		r.inside.leave(reading)
		return r.leases[i].Unlock(ctx)
	})
}

func (r *readership) admitWriter(ctx context.Context) (*rwlock.Lease, error) {
	lease, err := r.writer.Lock(ctx)
	if err == nil && !r.inside.enter(writing) {
		return nil, errTwoHolders
	}
	return lease, err
}

// readOneName has the readers take a free lock, give way to a writer, and enter again all at once.
func readOneName(ctx context.Context, f *fleet, groupCount int) error {
	groups, err := f.connectMany(ctx, groupCount+1)
	if err != nil {
		return err
	}
	r := &readership{
		groups: groups[1:],
		writer: numberedLock(groups[0], 0),
		leases: make([]*rwlock.Lease, f.scale(manyReaders)),
	}
	_, err = f.phase(ctx, fmt.Sprintf("%d readers enter", len(r.leases)), func() error { return r.admitReaders(ctx) })
	if err != nil {
		return err
	}

	var waiters errgroup.Group
	var written *rwlock.Lease
	waiters.Go(func() (err error) {
		written, err = r.admitWriter(ctx)
		return err
	})
	_, err = f.observe(ctx, "they hold, and a writer waits", 0, shortLease)
	if err != nil {
		return err
	}
	toWriter, err := f.phase(ctx, "they leave, and the writer enters", func() error {
		return errors.Join(r.releaseReaders(ctx), waiters.Wait())
	})
	if err != nil {
		return err
	}

	waiters.Go(func() error { return r.admitReaders(ctx) })
	_, err = f.observe(ctx, "they queue behind the writer", 0, 2*time.Second)
	if err != nil {
		return err
	}
	toReaders, err := f.phase(ctx, "the writer leaves, and they enter", func() error {
		r.inside.leave(writing)
		return errors.Join(written.Unlock(ctx), waiters.Wait())
	})
	if err != nil {
		return err
	}
	f.report("from the readers to the writer, ms", milliseconds(toWriter.elapsed))
	f.report("from the writer to all readers, ms", milliseconds(toReaders.elapsed))
	return nil
}
