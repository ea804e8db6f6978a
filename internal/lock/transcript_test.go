package lock

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// instant is enough for a few round trips, and too short for any renewal.
const instant = 10 * time.Millisecond

var (
	writer    = Spec{Name: "a", Mode: queue.Write}
	reader    = Spec{Name: "a", Mode: queue.Read}
	tryWriter = Spec{Name: "a", Mode: queue.Write, Try: true}
)

// asks starts a call, and lets the nodes answer.
func (w *world) asks(g *group, spec Spec) *call {
	c := w.ask(g, spec)
	w.run(instant)
	return c
}

func (w *world) unlocks(c *call) {
	w.letGo(c)
	w.run(instant)
}

func (w *world) wantHolders(want ...*call) {
	w.t.Helper()
	numbers := func(calls []*call) (all []int) {
		for _, c := range calls {
			all = append(all, slices.Index(w.calls, c))
		}
		return all
	}
	got := w.holders()
	if !slices.Equal(got, want) {
		w.t.Fatalf("the calls %v hold, want %v", numbers(got), numbers(want))
	}
}

func (w *world) wantOver(c *call, target error) {
	w.t.Helper()
	if !c.over || !errors.Is(c.err, target) {
		w.t.Fatalf("the call is over: %t, with error %v; want %v", c.over, c.err, target)
	}
}

// intercept takes a packet off the network.
func (w *world) intercept(kind packetKind, g *group, node int) *packet {
	w.t.Helper()
	i := slices.IndexFunc(w.packets, func(p *packet) bool { return p.kind == kind && p.group == g && p.node == node })
	if i < 0 {
		w.t.Fatalf("no such packet among %v", w.packets)
	}
	p := w.packets[i]
	w.lose(p)
	return p
}

func TestL1NotificationAboutAnEarlierCommandIsNoGrant(t *testing.T) {
	w := newWorld(t, 1, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	first, slow := w.asks(q, writer), w.asks(p, writer)
	p.paused = true
	w.unlocks(first)
	notification := w.intercept(pushPacket, p, 0)

	w.run(w.ttl) // the entry expires
	rival := w.asks(q, writer)
	p.paused = false
	w.run(instant) // its refresh makes it anew
	w.deliver(notification)
	w.wantHolders(rival)

	w.unlocks(rival)
	w.wantHolders(slow)
}

// Checks: lock/status-is-for-its-command
func TestL1InboxDoesNotBringBackAGrantThatWasGivenUp(t *testing.T) {
	w := newWorld(t, 1, 3, time.Second)
	p, q := w.groups[0], w.groups[1]
	first := w.asks(w.groups[2], writer)
	q.severed[0] = true
	older := w.asks(q, writer)
	w.asks(p, writer)
	p.unsubscribed[0] = true
	w.unlocks(first) // the younger has the grant, and does not know
	q.severed[0] = false
	w.run(instant)

	w.probe(p, 0) // which makes it send WAIT
	w.run(instant)
	w.wantHolders(older)
}

// Checks: lock/yield-forgets-grant
func TestL1WaiterForgetsAGrantAsSoonAsItYieldsIt(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	p.severed = []bool{true, true, true}
	q.severed = []bool{false, true, true}
	older, younger := w.asks(p, writer), w.asks(q, writer)
	w.deliver(w.intercept(requestPacket, q, 1)) // granted, but the reply is slow

	w.deliver(w.intercept(requestPacket, p, 0))
	w.deliver(w.intercept(pushPacket, q, 0)) // contested
	w.deliver(w.intercept(requestPacket, q, 0))
	w.deliver(w.intercept(replyPacket, q, 1))
	w.wantHolders()

	clear(p.severed)
	clear(q.severed)
	w.run(instant)
	w.wantHolders(older)
	w.unlocks(older)
	w.wantHolders(younger)
}

func TestG2DropIsResentUntilItIsAcknowledged(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	p := w.groups[0]
	w.letGo(w.asks(p, writer))
	for range 3 {
		w.intercept(requestPacket, p, 2)
		w.run(instant)
		w.fail(p, 2, errTimedOut)
	}
	w.run(instant)
	w.wantNothingLeft()
}

func TestG2AcquisitionThatTimedOutIsUndoneWheneverItRuns(t *testing.T) {
	for _, overtaken := range []bool{false, true} {
		w := newWorld(t, 1, 1, time.Second)
		p := w.groups[0]
		c := w.ask(p, writer)
		late := w.intercept(requestPacket, p, 0)
		w.letGo(c)
		w.fail(p, 0, errTimedOut)
		if overtaken {
			w.run(instant)
		}
		w.deliver(late)
		w.run(instant)
		w.wantNothingLeft()
	}
}

func TestG2CallThatLeftBeforeItsTurnIsNeverSent(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	p := w.groups[0]
	p.severed[2] = true
	first := w.asks(p, reader)
	for range 1000 {
		w.unlocks(w.asks(p, Spec{Name: "b", Mode: queue.Write}))
		w.calls = w.calls[:1]
	}
	if len(p.entries) > 1 || len(p.pipelines[2].outbox) > 16 {
		t.Fatalf("a hung node has gathered %d entries and %d commands", len(p.entries), len(p.pipelines[2].outbox))
	}
	p.severed[2] = false
	w.unlocks(first)
	w.wantNothingLeft()
}

func TestL5DifferentBlockersDoNotFailATry(t *testing.T) {
	w := newWorld(t, 3, 4, time.Second)
	var departing []*call
	for node, g := range w.groups[:3] { // each reaches one node
		g.severed = []bool{true, true, true}
		g.severed[node] = false
		departing = append(departing, w.asks(g, writer))
	}
	try := w.asks(w.groups[3], tryWriter)
	for _, c := range departing {
		w.unlocks(c)
	}
	w.wantHolders(try)
}

func TestL5TryFailsAtOnceOnOneBlockerButFirstDropsItsEntry(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	holder := w.asks(w.groups[0], writer)
	try := w.ask(w.groups[1], tryWriter)
	for range instant / hop {
		w.run(hop)
		if try.over {
			break
		}
	}
	w.wantOver(try, ErrBusy)
	left := quorum.Count(w.nodes, func(n **modelNode) bool { return (*n).find(try) != nil })
	if left > 1 {
		t.Fatalf("%d nodes still have the entry of the refused try", left)
	}
	w.wantHolders(holder)
}

func TestL4TicketDecidesAndNotTheOrderOfPosting(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[1], w.groups[0]
	calls := []*call{w.asks(q, writer), w.asks(p, writer), w.asks(p, writer), w.asks(q, writer)}
	if w.nodes[0].find(calls[2]) != nil {
		t.Fatal("a group has posted its second waiter")
	}
	for _, c := range calls {
		w.wantHolders(c)
		w.unlocks(c)
	}
	w.wantNothingLeft()
}

func TestL4WaiterWithoutAMajorityLeavesTheQueueAndRejoinsInItsPlace(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	p.severed = []bool{false, true, true}
	q.severed[2] = true
	stranded, passing := w.asks(p, writer), w.asks(q, writer)
	w.run(w.ttl)
	w.wantHolders(passing)

	younger := w.asks(q, writer)
	p.severed[1] = false
	w.run(instant)
	w.unlocks(passing)
	w.wantHolders(stranded)
	w.unlocks(stranded)
	w.wantHolders(younger)
}

// Checks: lock/drift-margin
func TestL2HolderIsToldInTimeAlthoughTheNodesClocksRunFast(t *testing.T) {
	for _, ttl := range []time.Duration{quorum.MinLease, time.Second, time.Minute} {
		w := newWorld(t, 3, 2, ttl)
		for _, n := range w.nodes {
			n.fast = true
		}
		holder, rival := w.asks(w.groups[0], writer), w.asks(w.groups[1], writer)
		w.groups[0].paused = true
		w.run(holder.until.Sub(w.now))
		for !rival.acquired { // the world fails if they hold together
			w.run(ttl / 1000)
		}
		warning := w.now.Sub(holder.until)
		if warning < ttl/100 {
			t.Errorf("with a lease of %v, the holder had %v of warning", ttl, warning)
		}
	}
}

func TestL2RenewalThatComesTooLateRevivesNothing(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	p := w.groups[0]
	holder := w.asks(p, writer)
	p.severed[0] = true
	w.run(w.ttl / 2)
	w.deliver(w.intercept(requestPacket, p, 0))
	w.now = holder.until // the process was paused, so no timer has fired
	w.deliver(w.intercept(replyPacket, p, 0))
	w.wantOver(holder, ErrLost)
}

func TestL2GrantsWithoutTimeToRenewAreNotEntered(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	p := w.groups[0]
	c := w.ask(p, writer)
	w.deliver(w.intercept(requestPacket, p, 0))
	w.now = w.now.Add(w.ttl * 2 / 3)
	w.deliver(w.intercept(replyPacket, p, 0))
	w.wantHolders()
	w.run(w.ttl / 3)
	w.wantHolders(c)
}

func TestL2SlowLinksThatCanKeepALeaseCanAlsoGetOne(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	p := w.groups[0]
	p.delays = []time.Duration{210 * time.Millisecond, 211 * time.Millisecond, 212 * time.Millisecond}
	c := w.ask(p, writer)
	w.run(5 * w.ttl)
	w.wantHolders(c)
}

func TestL2HolderCollectsTheNodeThatARivalHad(t *testing.T) {
	w := newWorld(t, 3, 2, time.Minute)
	p, q := w.groups[0], w.groups[1]
	q.severed = []bool{true, true, false}
	rival := w.asks(q, writer)
	holder := w.asks(p, writer)
	w.wantHolders(holder)
	if !w.nodes[2].protects(holder, w.now) || w.nodes[2].find(rival).Granted {
		t.Fatal("the older waiter has kept its grant")
	}
}

func TestG5NodeInQuarantineCountsForNoGrantAndNoRenewal(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	p.severed[2] = true
	q.severed[0] = true
	holder := w.asks(p, writer)
	end := holder.until
	w.restart(1)
	w.asks(q, writer)
	w.run(w.ttl / 2)
	w.wantHolders(holder)
	w.run(end.Sub(w.now))
	w.wantOver(holder, ErrLost)
}

func TestL1GrantsAskedOfARetiredNodeDoNotCount(t *testing.T) {
	t.Run("a waiter does not enter on them", func(t *testing.T) {
		w := newWorld(t, 3, 1, time.Second)
		p := w.groups[0]
		p.severed[2] = true
		w.retire(p, 0, w.now)
		w.asks(p, writer)
		w.wantHolders()
	})
	t.Run("a holder loses them in hindsight", func(t *testing.T) {
		w := newWorld(t, 3, 1, time.Second)
		p := w.groups[0]
		replaced := w.now
		p.severed[2] = true
		holder := w.asks(p, writer)
		w.retire(p, 0, replaced)
		w.wantOver(holder, ErrLost)
		if holder.until > w.now {
			t.Errorf("before it was told of the loss, the holder was given another %v", holder.until.Sub(w.now))
		}
	})
	t.Run("also while it upgrades", func(t *testing.T) {
		w := newWorld(t, 3, 1, time.Second)
		p := w.groups[0]
		replaced := w.now
		p.severed[2] = true
		holder := w.asks(p, reader)
		p.severed[0] = true
		w.run(w.ttl / 2) // a renewal is in flight, so the upgrade is not sent
		w.upgrade(holder)
		w.retire(p, 0, replaced)
		w.wantOver(holder, ErrLost)
	})
	t.Run("an earlier grant lasts but is not renewed", func(t *testing.T) {
		w := newWorld(t, 3, 1, time.Second)
		p := w.groups[0]
		p.severed[2] = true
		holder := w.asks(p, writer)
		end := holder.until
		w.retire(p, 0, w.now)
		w.wantHolders(holder)
		w.run(end.Sub(w.now))
		w.wantOver(holder, ErrLost)
	})
}

func TestG3EveryLockFailsAtOnceOnAnErrorThatCannotHeal(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	p := w.groups[0]
	denied := fmt.Errorf("%w: wrong password", errs.ErrConfig)
	for range 2 {
		c := w.ask(p, writer)
		w.packets = nil
		w.fail(p, 0, denied)
		w.wantOver(c, errs.ErrConfig)

		w.packets = nil
		w.run(w.ttl) // it gives up on its DROP
		w.fail(p, 0, denied)
	}
}

func TestL1RevokedHolderKeepsItsEntryUntilItLetsGo(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	holder, rival := w.asks(w.groups[0], writer), w.asks(w.groups[1], writer)
	w.revoke(holder, 0)
	w.run(w.ttl / 2)
	w.wantOver(holder, ErrLost)
	w.wantHolders()
	w.unlocks(holder)
	w.wantHolders(rival)
}

func TestL4MoreCallsThanABatchHoldsAllEnter(t *testing.T) {
	for name, spec := range map[string]func(i int) Spec{
		"commands": func(i int) Spec { return Spec{Name: fmt.Sprint(i), Mode: queue.Write} },
		"heartbeats": func(i int) Spec {
			return Spec{Name: fmt.Sprint(i), Mode: queue.Write, TTL: time.Second - time.Duration(i%150)}
		},
	} {
		w := newWorld(t, 1, 1, time.Second)
		var calls []*call
		for i := range queue.MaxCommands + 1 {
			calls = append(calls, w.begin(w.groups[0], spec(i)))
		}
		w.calls = nil // checking them all after each event would take long
		w.work(w.groups[0])
		w.run(2 * w.ttl)
		if slices.ContainsFunc(calls, func(c *call) bool { return !c.live(w.now) }) {
			t.Errorf("with too many %s, not all hold", name)
		}
	}
}

func TestL4TicketFromTheFutureDoesNotHoldBackLaterOnes(t *testing.T) {
	const present clock.NodeTime = 1e15
	table := NewTable(Config{})
	table.nextTicket(present.Add(time.Hour))
	ticket := table.nextTicket(present)
	if ticket != present {
		t.Fatalf("the ticket is %d, want %d", ticket, present)
	}
}

func TestG4ClosingAnswersEveryPhaseAndLeavesNothing(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	p := w.groups[0]
	holder := w.asks(p, writer)
	waiters := []*call{w.asks(p, writer), w.asks(p, reader)}
	p.BeginClose(w.now)
	waiters = append(waiters, w.ask(p, writer))
	w.wantOver(holder, ErrLost)
	for _, c := range waiters {
		w.wantOver(c, errs.ErrClosed)
	}
	if p.Drained(w.now) {
		t.Fatal("it has drained before any node has heard of it")
	}
	w.run(instant)
	if !p.Drained(w.now) {
		t.Fatal("it has not drained")
	}
	w.wantNothingLeft()
}

// Tries that meet different blockers back off, by random times.
func TestTranscriptReplaysExactly(t *testing.T) {
	play := func() (transcript []string) {
		w := newWorld(t, 3, 4, time.Second)
		for node, g := range w.groups[:3] {
			g.severed = []bool{true, true, true}
			g.severed[node] = false
			w.asks(g, writer)
		}
		trier := w.groups[3]
		w.ask(trier, tryWriter)
		for range 20 {
			w.run(instant)
			transcript = append(transcript, fmt.Sprint(trier.wakeAt))
		}
		return slices.Compact(transcript)
	}
	first := play()
	second := play()
	if len(first) < 3 || !slices.Equal(first, second) {
		t.Fatalf("the try woke at %v, and in the replay at %v", first, second)
	}
}

func TestG3OverdueBatchThatMustBeRepeatedDoesNotKeepTheNodeUnavailable(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	p := w.groups[0]
	p.severed[0] = true
	w.letGo(w.ask(p, writer))
	w.run(2 * w.ttl)
	c := w.ask(p, writer)
	for range 2 {
		w.packets = nil
		w.fail(p, 0, quorum.ErrAgain)
	}
	p.severed[0] = false
	w.run(instant)
	w.wantHolders(c)
}

func TestL4ReaderDoesNotOvertakeAWriterThatWaitsBehindReadersOfItsOwnGroup(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	for _, c := range []*call{w.asks(q, writer), w.asks(p, reader), w.asks(p, writer), w.asks(q, reader)} {
		w.wantHolders(c)
		w.unlocks(c)
	}
}

// Checks: sharing/writer-is-not-hidden, sharing/passes-no-local-waiter
func TestL4ReaderDoesNotOvertakeAWriterThatWaitsBehindReadersWhoWouldShare(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	holder := w.asks(q, writer)
	readers := []*call{w.asks(p, reader), w.asks(p, reader)}
	w.asks(p, writer)
	w.asks(q, reader)
	w.unlocks(holder)
	w.wantHolders(readers...)
}

// Checks: upgrade/needs-majority, upgrade/read-grant-is-no-write-grant
func TestL1UpgradeThatOnlyAMinorityGrantsFails(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	q.severed[0] = true
	readers := []*call{w.asks(p, reader), w.asks(q, reader)}
	w.upgrade(readers[0])
	w.run(instant)
	if !errors.Is(readers[0].err, ErrBusy) {
		t.Fatalf("the upgrade got %v", readers[0].err)
	}
	w.wantHolders(readers...)
}
