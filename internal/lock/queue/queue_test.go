package queue_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

// L1: an older request does not get past a grant that stands behind it.
// Checks: queue/writer-is-alone, queue/live-grant-stays
func TestOlderTicketWaitsForAGrantBehindIt(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	conflicts := [][2]queue.Mode{{queue.Write, queue.Write}, {queue.Write, queue.Read}, {queue.Read, queue.Write}}
	for _, modes := range conflicts {
		n := scriptnode.New(t, server)
		younger := waits(n, 2, modes[0])
		waits(n, 1, modes[1])
		wantGranted(t, n, younger)
	}
}

// L1
// Checks: queue/conflicts-with-every-grant
func TestWriterWaitsForTheLastReader(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	readers := []*client{waits(n, 1, queue.Read), waits(n, 2, queue.Read), waits(n, 3, queue.Read)}
	writer := waits(n, 4, queue.Write)
	for i, reader := range readers {
		wantGranted(t, n, readers[i:]...)
		reader.send(queue.Drop, queue.Read)
	}
	wantGranted(t, n, writer)
}

// L1
// Checks: queue/hold-never-raises-mode, queue/upgrade-needs-sole-holder
func TestReaderBecomesTheWriterOnlyByAnUpgradeWhileItIsAlone(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	reader := waits(n, 1, queue.Read)
	other := waits(n, 2, queue.Read)
	for _, kind := range []queue.Kind{queue.Hold, queue.Upgrade} {
		status := reader.send(kind, queue.Write)
		if status != (queue.Status{Granted: queue.Read}) {
			t.Fatalf("%c got %+v", kind, status)
		}
	}
	if !other.lastTold().Wanted {
		t.Error("the reader in the way of the upgrade is not wanted")
	}
	other.send(queue.Drop, queue.Read)
	status := reader.send(queue.Upgrade, queue.Write)
	if status.Granted != queue.Write {
		t.Fatalf("alone, it got %+v", status)
	}
}

// L4: each grant learns that it is in the way, and a younger waiter's that it is to yield.
// Checks: queue/grant-is-told-it-is-wanted, queue/older-waiter-contests
func TestGrantsAreToldOfAWaiter(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	older := waits(n, 1, queue.Read)
	younger := waits(n, 3, queue.Read)
	holder := waits(n, 4, queue.Read)
	holder.send(queue.Hold, queue.Read)
	waits(n, 2, queue.Write)
	for _, c := range []*client{older, younger, holder} {
		want := queue.Status{Granted: queue.Read, Wanted: true, Contested: c == younger}
		got := c.lastTold()
		if got != want {
			t.Errorf("group %d is told %+v, want %+v", c.group, got, want)
		}
	}
}

func TestReaderThatFailedToUpgradeIsWantedByTheNextUpgrade(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	readers := []*client{waits(n, 1, queue.Read), waits(n, 2, queue.Read), waits(n, 3, queue.Read), waits(n, 4, queue.Read)}
	readers[3].send(queue.Upgrade, queue.Write)
	readers[0].send(queue.Upgrade, queue.Write)
	if !readers[3].lastTold().Wanted {
		t.Error("it is not told")
	}
}

// L4: what a call has no steps for is left to the reviews, which any batch makes.
func TestCrowdOfReadersIsGrantedAndToldInSeveralCalls(t *testing.T) {
	t.Parallel()
	const crowd = 300
	n := scriptnode.Start(t)
	writer := waits(n, 1, queue.Write)
	readers := newClient(n, "a", 3)
	for serial := range queue.Serial(crowd) {
		readers.key = queue.NewKey(scriptnode.Epoch+3, readers.group, serial)
		readers.send(queue.Join, queue.Read)
	}
	wantAllTold := func(cause *queue.Batch, want queue.Status) {
		t.Helper()
		if !n.Commands(cause).ReviewDue {
			t.Fatal("one call has done it all")
		}
		for due := true; due; {
			due = n.Commands(&queue.Batch{Group: 9}).ReviewDue
		}
		told := map[queue.Serial]bool{}
		for more := true; more; {
			reply := readers.renew()
			more = reply.MorePages
			for _, notification := range slices.Concat(reply.Pages...) {
				if notification.Status == want {
					told[notification.Serial] = true
				}
			}
		}
		if len(told) != crowd {
			t.Fatalf("%d of %d readers are told %+v", len(told), crowd, want)
		}
	}
	wantAllTold(writer.batch(queue.Drop, queue.Write), queue.Status{Granted: queue.Read})
	wantAllTold(newClient(n, "a", 4).batch(queue.Join, queue.Write), queue.Status{Granted: queue.Read, Wanted: true})
	contested := queue.Status{Granted: queue.Read, Wanted: true, Contested: true}
	wantAllTold(newClient(n, "a", 2).batch(queue.Join, queue.Write), contested)
}

// L5: a try does not fail on a lock that nobody may be using.
// Checks: queue/lingering-is-no-blocker
func TestLingeringEntryIsNamedOnlyOnceItConfirmsItsUse(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	holder := newClient(n, "a", 1)
	try := newClient(n, "a", 2)
	for _, want := range []string{"", holder.asBlocker()} {
		holder.lingers = want == ""
		holder.send(queue.Hold, queue.Write)
		status := try.send(queue.Wait, queue.Write)
		if status.Granted != 0 || status.Blocker != want {
			t.Errorf("got %+v, want the blocker %q", status, want)
		}
	}
}

// L4: an expiry pushes nothing, so the first waiters have to know when to call.
func TestFirstWaitersKnowWhenTheirBlockerCouldDie(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	holder := waits(n, 1, queue.Write)
	n.Pass(300 * time.Millisecond)
	var waiters []*client
	for i, alarm := range []time.Duration{700 * time.Millisecond, 700 * time.Millisecond, 0} {
		c := newClient(n, "a", 2+i)
		c.heartbeat.TTL = time.Minute
		waiters = append(waiters, c)
		got := c.send(queue.Join, queue.Write)
		if got != (queue.Status{Alarm: alarm, Blocker: holder.asBlocker()}) {
			t.Errorf("waiter %d got %+v, want an alarm in %v", i, got, alarm)
		}
	}
	holder.renew()
	n.Pass(700 * time.Millisecond)
	for i, alarm := range []time.Duration{300 * time.Millisecond, 300 * time.Millisecond, 0} {
		got := waiters[i].lastTold()
		if got.Alarm != alarm {
			t.Errorf("after a renewal, waiter %d is told %+v, want an alarm in %v", i, got, alarm)
		}
	}
	n.Pass(300 * time.Millisecond)
	waiters[1].renew()
	wantGranted(t, n, waiters[0])
}

// L2, L4: the writer right behind one that leaves is not always next.
func TestHandOverFollowsTheQueuesRules(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	for _, c := range []struct {
		third   queue.Kind
		pass    time.Duration // after the second's command, and again after the third's
		granted int
	}{
		{third: queue.Wait, granted: 1},
		{third: queue.Hold, granted: 2},
		{third: queue.Wait, pass: 500 * time.Millisecond, granted: 2},
	} {
		n := scriptnode.New(t, server)
		clients := []*client{waits(n, 1, queue.Write), waits(n, 2, queue.Write), newClient(n, "a", 3)}
		n.Pass(c.pass)
		clients[0].send(queue.Hold, queue.Write)
		clients[2].send(c.third, queue.Write)
		n.Pass(c.pass)
		clients[0].send(queue.Drop, queue.Write)
		wantGranted(t, n, clients[c.granted])
	}
}

// L10: the holder has sent that Drop before it entered, when it had no majority.
// Checks: revocation/leaves-a-tombstone, revocation/is-not-renewed
func TestLateDropOfAWaiterLeavesTheTombstone(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	c := newClient(n, "a", 1)
	c.revoke()
	c.send(queue.Drop, queue.KeepRevocation)
	status := c.send(queue.Hold, queue.Write)
	if !status.Revoked {
		t.Errorf("the revoked holder got %+v", status)
	}
	rival := waits(n, 2, queue.Write)
	wantGranted(t, n, rival)
}

// L1, L10
// Checks: revocation/is-in-the-inbox, revocation/keeps-grant, session/reply-has-the-inbox
func TestRevokedHolderIsToldByItsNextHeartbeatAndKeepsItsGrant(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	holder := waits(n, 1, queue.Write)
	rival := waits(n, 2, queue.Write)
	holder.revoke()
	if !holder.lastTold().Revoked {
		t.Error("the heartbeat's reply does not say so")
	}
	wantGranted(t, n, holder)
	holder.send(queue.Drop, queue.Write)
	wantGranted(t, n, rival)
}

// L6
func TestReleaseLeavesNothing(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	for _, c := range []*client{waits(n, 1, queue.Write), waits(n, 2, queue.Read), waits(n, 3, queue.Read)} {
		c.heartbeat.Kind = queue.Close
		c.send(queue.Drop, queue.Write)
	}
	left := n.Stored()
	if left != nil {
		t.Fatalf("a released name left %q", left)
	}
}

func TestLargestBatch(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	for step, want := range []struct {
		kind   queue.Kind
		fields int
	}{{kind: queue.Join, fields: queue.MaxCommands}, {kind: queue.Hold, fields: queue.MaxCommands}, {kind: queue.Drop}} {
		batch := &queue.Batch{Group: 1}
		for session := range queue.Serial(queue.MaxHeartbeats) {
			heartbeat := queue.Heartbeat{Kind: queue.Open, Session: session, TTL: queue.MaxTTL}
			batch.Heartbeats = append(batch.Heartbeats, heartbeat)
		}
		for i := range queue.MaxCommands {
			batch.Fields = append(batch.Fields, queue.Prefix.Field(fmt.Sprint(i)))
			command := queue.Command{Kind: want.kind, Mode: queue.Write, Last: true, Key: new(scriptnode.KeyOf(i))}
			batch.Commands = append(batch.Commands, command)
		}
		for len(batch.Commands) > 0 {
			ran := len(n.Commands(batch).Statuses)
			batch.Fields = batch.Fields[ran:]
			batch.Commands = batch.Commands[ran:]
		}
		listed := map[string]bool{}
		var page script.Page
		for {
			page = scriptnode.Do(n, script.List(queue.Prefix, page.Next, script.MaxPage))
			for _, name := range page.Names {
				listed[name] = true
			}
			if page.Next == "" {
				break
			}
		}
		if len(listed) != want.fields {
			t.Fatalf("step %d: %d locks are listed, want %d", step, len(listed), want.fields)
		}
	}
}

// G5: a node pushes no grant during its quarantine.
// Checks: quarantine/no-push
func TestNodeInQuarantinePushesNothing(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	pushes, marker := scriptnode.Listen(t, n.Client), n.Marker
	marker.QuarantineEnd = n.Now.Add(time.Millisecond)
	scriptnode.Do(n, script.WriteMarker(marker))
	for _, inQuarantine := range []bool{true, false} {
		name := fmt.Sprint(inQuarantine)
		n.Command(name, queue.Wait, queue.Write, scriptnode.KeyOf(1))
		n.Command(name, queue.Wait, queue.Write, scriptnode.KeyOf(2))
		n.Command(name, queue.Drop, queue.Write, scriptnode.KeyOf(1))
		heard := pushes.Heard(t)
		if (len(heard) == 0) != inQuarantine {
			t.Fatalf("heard %v, while in quarantine: %t", heard, inQuarantine)
		}
		n.Pass(time.Millisecond)
	}
}

// L6
// Checks: token/follows-node-time
func TestTokenCounterOnlyRises(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	const now = uint64(scriptnode.Epoch)
	for _, step := range [][2]uint64{{0, now}, {now + 5, now + 5}, {now + 1, now + 5}, {now + 6, now + 6}} {
		if got := scriptnode.Do(n, queue.RaiseToken(step[0])); got != step[1] {
			t.Fatalf("Token(%d) = %d, want %d", step[0], got, step[1])
		}
	}
}
