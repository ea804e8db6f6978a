package rwlock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// Each schedule here goes wrong without one rule of the protocol.

const ruleLease = time.Minute

// entering starts a Lock, and lets its request and any grants arrive. The channel
// gives the lease.
func (p *party) entering(t *testing.T) <-chan *rwlock.Lease {
	entered := make(chan *rwlock.Lease, 1)
	go func() {
		lease, err := p.Lock(t.Context())
		if err == nil {
			entered <- lease
		}
	}()
	time.Sleep(site.ShortWait)
	return entered
}

func leaseFrom(t *testing.T, entered <-chan *rwlock.Lease) *rwlock.Lease {
	t.Helper()
	select {
	case lease := <-entered:
		return lease
	case <-time.After(2 * ruleLease):
		t.Fatal("the waiter did not enter")
		return nil
	}
}

// L1: a grant is pushed, runs out, and arrives only when the waiter has asked anew.
func TestRulePushCountsOnlyForItsOwnRequest(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: ruleLease}, func(t *testing.T, s *site.Site) {
		first, waiter, rival := join(s), join(s), join(s)
		lease, waiting := leaseFrom(t, first.entering(t)), waiter.entering(t)
		channel := script.Namespace("quorate").Channel(queue.Channel(quorum.GroupOf(waiter.Group).ID))
		var taps []*redis.PubSub
		for i := range s.Addrs() {
			tap := s.Admin(i).Subscribe(t.Context(), channel)
			defer tap.Close()
			_, err := tap.Receive(t.Context())
			site.Must(t, err)
			taps = append(taps, tap)
		}
		waiter.vanish()
		site.Must(t, lease.Unlock(t.Context()))
		time.Sleep(ruleLease)
		lease = leaseFrom(t, rival.entering(t))
		waiter.Heal()
		time.Sleep(ruleLease / 4)
		awaitEntries(s, 2)

		for i, tap := range taps {
			push, err := tap.ReceiveMessage(t.Context())
			site.Must(t, err)
			site.Must(t, s.Admin(i).Publish(t.Context(), push.Channel, push.Payload).Err())
		}
		time.Sleep(site.ShortWait)
		if len(waiting) > 0 {
			t.Fatalf("the waiter entered beside a holder whose Err is %v", lease.Err())
		}
	})
}

// G2, L5
//
// Checks: lock/resend-drop
func TestRuleLostReleaseIsSentAgain(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: ruleLease}, func(t *testing.T, s *site.Site) {
		holder, next := join(s), join(s)
		lease := leaseFrom(t, holder.entering(t))
		holder.OnEveryLink(func(l *proptest.Link) { l.HoldNextRequest() })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		site.Must(t, lease.Unlock(ctx))
		_, err := next.TryLock(ctx)
		site.Must(t, err)
	})
}

// L5: two slow nodes each still show a different holder that has left.
//
// Checks: lock/try-needs-same-blocker
func TestRuleTryFailsOnlyOnTheSameBlocker(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: ruleLease}, func(t *testing.T, s *site.Site) {
		trier := join(s)
		for slow, p := range joinMany(s, 2) {
			lease := leaseFrom(t, p.entering(t))
			p.Link(slow).Delay(3*site.ShortWait, 0)
			site.Must(t, lease.Unlock(t.Context()))
		}
		if len(entries(s, 0)) == 0 || len(entries(s, 1)) == 0 {
			t.Fatal("the releases were not slow")
		}
		_, err := trier.TryLock(t.Context())
		site.Must(t, err)
	})
}

// L4: a group's own clock starts when it connects, so a newer group's is behind.
//
// Checks: lock/tickets-from-node-clocks
func TestRuleTicketsComeFromTheNodesClocks(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: ruleLease}, func(t *testing.T, s *site.Site) {
		holder, older := join(s), join(s)
		time.Sleep(ruleLease)
		newer := join(s)
		lease := leaseFrom(t, holder.entering(t))
		first, second := older.entering(t), newer.entering(t)
		site.Must(t, lease.Unlock(t.Context()))
		time.Sleep(site.ShortWait)
		if len(first) == 0 || len(second) > 0 {
			t.Fatal("the client whose clock is behind jumped the queue")
		}
	})
}

// L1, L2
func TestRuleLeaseEndsBeforeAFastNodeLetsItGo(t *testing.T) {
	t.Parallel()
	runWithNodeClock(t, proptest.Clock{Drift: 0.01}, func(t *testing.T, s *site.Site) {
		holder, next := join(s), join(s)
		lease := leaseFrom(t, holder.entering(t))
		holder.vanish()
		leaseFrom(t, next.entering(t))
		if !errors.Is(lease.Err(), rwlock.ErrLost) {
			t.Fatalf("the successor entered while the holder's Err was %v", lease.Err())
		}
	})
}

// G5: the holder has nodes 0 and 1, node 1 forgets, and a rival asks 1 and 2.
//
// Checks: lock/reply-must-count
func TestRuleNodeInQuarantineGrantsNothing(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: ruleLease}, func(t *testing.T, s *site.Site) {
		holder, rival := join(s), join(s)
		holder.Link(2).Cut()
		lease := leaseFrom(t, holder.entering(t))
		holder.vanish()
		s.Restart(1)
		time.Sleep(ruleLease / 2)
		rival.Link(0).Stall() // a refusal would end the try before node 1 has answered
		_, err := rival.TryLock(t.Context())
		site.Must(t, lease.Err())
		if !errors.Is(err, node.ErrNoQuorum) {
			t.Fatalf("beside a live lease, TryLock returned %v", err)
		}
	})
}
