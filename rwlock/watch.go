package rwlock

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/scope"
)

// ErrNotPublished means that the lock has no writer, or one that has published no value.
var ErrNotPublished = errors.New("no value is published")

// A Publication is what the holder of a write lease has given to [Lease.Publish].
type Publication struct {
	Value string
	Token uint64 // of that lease
}

// Published returns what the lock's writer has published, or [ErrNotPublished]. It takes one
// round trip however long the queue is. Without a majority it returns [node.ErrNoQuorum].
//
// The value of a writer that has died stays until its lease has run out. So may that of one
// that has unlocked, if one node has missed the release and another is out of reach.
func (m *RWLock) Published(ctx context.Context) (Publication, error) {
	seen, err := m.readValue(ctx)
	switch {
	case err != nil:
		return Publication{}, err
	case !seen.current:
		return Publication{}, wrap(m.name, ErrNotPublished)
	}
	return seen.Publication, nil
}

// A sighting is what the replies of some nodes say about a lock's value.
type sighting struct {
	Publication      // the latest that any of them has
	current     bool // its writer may still hold the lock
	mayBeNewer  bool // another writer has a grant, whose value the other nodes may have
	certain     bool // further replies would change nothing
}

func (m *RWLock) readValue(ctx context.Context) (sighting, error) {
	isCertain := func(q quorum.Quorum[queue.Front]) bool { return m.combine(q).certain }
	q, err := readMajority(ctx, m, queue.ReadFront(m.name), isCertain)
	if err != nil {
		return sighting{}, err
	}
	return m.combine(q), nil
}

func (m *RWLock) combine(q quorum.Quorum[queue.Front]) sighting {
	var latest queue.Value
	for _, reply := range q.Replies {
		if reply.Value.Value.Token > latest.Token {
			latest = reply.Value.Value
		}
	}
	seen := sighting{Publication: Publication{Value: latest.Text, Token: latest.Token}}
	grants := 0
	for _, reply := range q.Replies {
		switch reply.Value.Writer {
		case queue.Key{}:
		case latest.Key:
			grants++
		default:
			seen.mayBeNewer = true
		}
	}
	// Rule: value/majority-overrules
	overruled := quorum.MajorityImpossible(len(m.group.Nodes), len(q.Replies)-grants)
	seen.current = grants > 0 && !overruled
	seen.certain = grants >= q.Need || !seen.current && !seen.mayBeNewer
	return seen
}

// Watch yields the value that is published, if any, and then that of each later writer, with
// rising tokens. It skips one that has gone again before it could be read. It waits out a lost
// quorum, and stops after an error: the context's, or one that waiting cannot fix.
//
// Watching costs the nodes as much as holding a read lease, and delays no writer.
func (m *RWLock) Watch(ctx context.Context) iter.Seq2[Publication, error] {
	return func(yield func(Publication, error) bool) {
		if m.err != nil {
			yield(Publication{}, m.err)
			return
		}
		w := watcher{lock: m}
		defer w.unsubscribe()
		for {
			next, err := w.next(ctx)
			if !yield(next, err) || err != nil {
				return
			}
		}
	}
}

// watchersOf returns the lock on which the watchers of another hold read leases. A writer
// revokes those once it has published. Nobody ever asks to write it.
func watchersOf(g *quorum.Group, stored string) *RWLock {
	in, name := scope.Split(stored)
	return storedAs(g, scope.Join(cmp.Or(in, "lock")+"/watchers", name))
}

func wakeWatchers(ctx context.Context, g *quorum.Group, stored string) error {
	_, err := watchersOf(g, stored).revokeHolders(ctx, nil)
	return err
}

// A watcher is one run of Watch. It reads the value only while it has a lease: so either
// the read finds a new value, or its writer finds the lease.
type watcher struct {
	lock         *RWLock
	lease        *Lease           // or nil
	cancelUnlock func() bool      // of the lease, when a Shutdown begins
	readAgain    <-chan time.Time // or nil
	lastToken    uint64
}

// next returns the first value that it finds to be newer than the last.
func (w *watcher) next(ctx context.Context) (Publication, error) {
	for {
		if err := w.awaitChange(ctx); err != nil {
			return Publication{}, err
		}
		var seen sighting
		err := quorum.Retry(ctx, func() (err error) {
			seen, err = w.lock.readValue(ctx)
			return err
		})
		if err != nil {
			return Publication{}, err
		}
		w.readAgain = nil
		if seen.mayBeNewer && !seen.certain { // as when the nodes that have answered have lost it
			w.readAgain = time.After(w.lock.group.Lease / 3)
		}
		if seen.current && seen.Token > w.lastToken {
			w.lastToken = seen.Token
			return seen.Publication, nil
		}
	}
}

// awaitChange returns, with a lease, when the value is to be read.
func (w *watcher) awaitChange(ctx context.Context) error {
	if w.lease != nil {
		select {
		case <-w.readAgain:
			return nil
		case <-w.lease.Done():
		case <-ctx.Done():
		}
		w.unsubscribe()
	}
	lease, err := watchersOf(w.lock.group, w.lock.name).RLock(ctx)
	if err != nil {
		return err
	}
	w.lease = lease
	// A watcher is a waiter, so Shutdown must not wait for its lease.
	w.cancelUnlock = context.AfterFunc(w.lock.group.Serving, func() { unlockWithoutWaiting(lease) })
	return nil
}

func (w *watcher) unsubscribe() {
	if w.lease != nil {
		w.cancelUnlock()
		unlockWithoutWaiting(w.lease)
		w.lease = nil
	}
}

func unlockWithoutWaiting(lease *Lease) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = lease.Unlock(ended)
}
