package rwlock_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/rwlock"
)

// readersOfManyEntries begins readers whose leases differ, so that each has an entry and a session.
func readersOfManyEntries(t *testing.T, p *party, n int) (readers []*waiter) {
	for i := range n {
		ttl := longLease - time.Duration(i)*time.Millisecond
		readers = append(readers, begin(t, p.with(rwlock.WithReadLease(ttl)).RLock))
	}
	return readers
}

// The queue is longer than a page of Inspect, and takes a node more than one call to grant or to tell.
func TestL4L10LongQueueIsGrantedInspectedAndRevokedWhole(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1, Lease: longLease}, func(t *testing.T, s *site.Site) {
		const count = 135
		operator := join(s)
		writer := take(t, operator.Lock)
		readers := readersOfManyEntries(t, join(s), count)
		time.Sleep(manyRoundTrips)
		if waiters := inspect(t, operator).Waiters; len(waiters) != count {
			t.Fatalf("Inspect shows %d waiters, want %d", len(waiters), count)
		}

		began := time.Now()
		release(t, writer)
		for _, reader := range readers {
			reader.entered()
		}
		if took := time.Since(began); took > manyRoundTrips {
			t.Fatalf("the readers took %v to enter", took)
		}

		claims, err := operator.Revoke(site.Context(t))
		if err != nil || len(claims) != count {
			t.Fatalf("Revoke returned %d claims and the error %v, want %d", len(claims), err, count)
		}
		for _, reader := range readers {
			wantEnded(t, reader.lease, rwlock.ErrLost)
		}
	})
}

// Close has time for only one batch of drops here, which is fewer than the leases.
func TestG4CloseFreesMoreLocksThanItHasTimeToDrop(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Nodes: 1, Lease: longLease}, func(t *testing.T, s *site.Site) {
		closing, rival := join(s), join(s)
		locks := func(p *party) (waiters []*waiter) {
			for i := range 2000 {
				waiters = append(waiters, begin(t, rwlock.New(p.Group, fmt.Sprint(i)).TryLock))
			}
			return waiters
		}
		for _, w := range locks(closing) {
			w.entered()
		}
		closing.Link(0).Delay(0, time.Second)
		closing.Leave()
		for _, w := range locks(rival) {
			w.entered()
		}
	})
}
