package queue_test

import (
	"testing"
	"time"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

// L1, L3
// Checks: session/expires, session/is-not-revived, session/expired-runs-nothing
func TestSessionLastsItsTTLAndNoLonger(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	holder := waits(n, 1, queue.Write)
	n.Pass(999 * time.Millisecond)
	if holder.renew().Expired {
		t.Fatal("it has expired early")
	}
	n.Pass(time.Second)
	reply := n.Commands(holder.batch(queue.Hold, queue.Write))
	if !reply.Sessions[0].Expired || len(reply.Statuses) > 0 {
		t.Fatalf("after its ttl, a batch got %+v", reply)
	}
	wantGranted(t, n)
}

func TestClosingASessionFreesItsLocks(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	holder := waits(n, 1, queue.Write)
	holder.heartbeat.Kind = queue.Close
	holder.renew()
	wantGranted(t, n, waits(n, 2, queue.Write))
}

// L1: a holder takes its grant into a new session only if no rival has had it.
func TestDeadEntryGetsItsGrantBackUnlessItWasInTheWay(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	holder := waits(n, 1, queue.Write)
	n.Pass(time.Second)
	holder.openAnotherSession()
	holder.send(queue.Hold, queue.Write)
	wantGranted(t, n, holder)

	n.Pass(time.Second)
	rival := waits(n, 2, queue.Write)
	holder.openAnotherSession()
	holder.send(queue.Hold, queue.Write)
	wantGranted(t, n, rival)
}

func TestLongInboxComesInPartsAndIsDeletedOnceAcknowledged(t *testing.T) {
	t.Parallel()
	const pages = 100
	n := scriptnode.Start(t)
	c := waits(n, 1, queue.Write)
	for range pages {
		c.revoke()
	}
	parts := 1
	for c.renew().MorePages {
		parts++
	}
	if parts == 1 || c.heartbeat.Pages != pages {
		t.Fatalf("%d pages came in %d parts, want %d in several", c.heartbeat.Pages, parts, pages)
	}
	c.send(queue.Drop, queue.Write)
	left := n.Stored()
	if len(left) != 1 {
		t.Fatalf("left %q, want only the session", left)
	}
}

// G2: a node that has forgotten a group runs its late Join, although it may have the entry.
// Checks: queue/double-is-not-kept-alive
func TestEntryThatALateJoinHasDoubledLeavesWithOneDrop(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	for _, later := range [][]queue.Kind{{queue.Wait, queue.Wait}, {queue.Join}} {
		n := scriptnode.New(t, server)
		c := waits(n, 1, queue.Write)
		if later[0] == queue.Wait {
			c.send(queue.Join, queue.Write)
		}
		c.openAnotherSession()
		for _, kind := range later {
			c.send(kind, queue.Write)
		}
		c.send(queue.Drop, queue.Write)
		left := inspect(n, "a")
		if len(left) > 0 {
			t.Errorf("after %c, the node keeps %+v", later, left)
		}
	}
}
