package lock

import (
	"testing"
	"time"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// otherWriter keeps a group's sessions alive, whatever becomes of its calls for "a".
var otherWriter = Spec{Name: "b", Mode: queue.Write}

// exchange has a node run a group's batch in flight, and the group take the reply.
func (w *world) exchange(g *group, node int) {
	w.t.Helper()
	w.deliver(w.intercept(requestPacket, g, node))
	w.deliver(w.intercept(replyPacket, g, node))
}

// Checks: lock/grant-counts-from-sending
func TestL2SlowReplyRenewsOnlyFromWhenItsHeartbeatWasSent(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	p := w.groups[0]
	p.delays[0] = 100 * time.Millisecond
	holder := w.ask(p, writer)
	w.run(3 * w.ttl) // the world fails if the lease outlasts the session
	w.wantHolders(holder)
}

// Checks: session/opens-once, session/ends-when-expired
func TestL2HolderGetsANewGrantFromANodeThatHasRestarted(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	p := w.groups[0]
	holder := w.asks(p, writer)
	w.run(w.ttl / 2) // it has said HOLD
	w.restart(0)
	w.run(2 * w.ttl)
	p.severed[1] = true
	w.run(2 * w.ttl)
	w.wantHolders(holder)
}

// Checks: session/renewal-must-count
func TestL1HeartbeatsOfARetiredNodeRenewNothing(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	holder := w.asks(w.groups[0], writer)
	w.retire(w.groups[0], 0, w.now)
	w.run(w.ttl)
	w.wantOver(holder, ErrLost)
}

// Checks: session/renews-only-its-own-grants
func TestL1NewSessionDoesNotRenewTheGrantsOfTheLast(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	holder := w.asks(p, writer)
	p.severed[0] = true
	w.asks(q, writer)
	w.run(w.ttl + w.ttl/2) // the rival gets that node
	q.paused = true        // and will not yield it
	p.severed = []bool{false, true, false}
	w.run(w.ttl / 2) // the world fails if the holder counts it
	w.wantHolders(holder)
}

// Checks: session/ends-when-unanswered
func TestL4WaiterDoesNotTrustASessionThatARepeatedBatchHasOpenedAnew(t *testing.T) {
	w := newWorld(t, 1, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	holder := w.asks(q, writer)
	w.ask(p, otherWriter)
	opening := w.intercept(requestPacket, p, 0)
	w.deliver(opening)
	waiter := w.asks(p, writer)
	p.severed[0] = true
	w.run(w.ttl / 2)
	p.paused = true
	w.run(w.ttl * 6 / 10) // past the session's expiry, but not a ttl past the heartbeat

	w.sweep(0)
	w.deliver(opening)
	w.intercept(replyPacket, p, 0)
	w.exchange(p, 0) // a heartbeat from before
	p.paused = false
	p.severed[0] = false
	w.run(instant)
	w.unlocks(holder)
	w.wantHolders(waiter)
}

// Checks: session/drop-is-repeated-while-it-lasts
func TestG2DropIsRepeatedForAsLongAsHeartbeatsKeepItsEntryAlive(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	p := w.groups[0]
	w.asks(p, otherWriter)
	holder := w.asks(p, writer)
	w.nodes[0].commandLimit = 0
	p.delays[0] = instant
	w.letGo(holder)
	w.run(2 * w.ttl)
	w.nodes[0].commandLimit = queue.MaxCommands
	w.run(w.ttl)
	w.wantNoEntries("a")
}

// Checks: lock/join-only-if-absent
func TestG2RepeatedCommandDoesNotDoubleAnEntry(t *testing.T) {
	w := newWorld(t, 1, 1, time.Second)
	p := w.groups[0]
	w.asks(p, otherWriter)
	c := w.ask(p, writer)
	w.deliver(w.intercept(requestPacket, p, 0))
	w.intercept(replyPacket, p, 0)
	w.fail(p, 0, quorum.ErrAgain)
	w.run(instant)
	w.unlocks(c)
	w.wantNoEntries("a")
}

// Checks: session/part-of-inbox-renews-nothing
func TestL10RevocationBehindAFullReplyStopsTheRenewal(t *testing.T) {
	w := newWorld(t, 1, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	w.nodes[0].model.MaxPages = 1
	holder := w.asks(p, writer)
	w.run(w.ttl / 2) // it has said HOLD
	p.unsubscribed[0] = true
	w.asks(q, writer) // the first page says that it is wanted
	w.revoke(holder, 0)
	w.run(w.ttl / 2) // the world fails if it is renewed
	w.wantOver(holder, errRevoked)
}

// Checks: session/pages-are-taken-in-order
func TestL10LaterPushDoesNotHideALostRevocation(t *testing.T) {
	w := newWorld(t, 1, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	holder := w.asks(p, writer)
	w.revoke(holder, 0)
	w.intercept(pushPacket, p, 0)
	w.asks(q, writer) // which is pushed too
	w.wantOver(holder, errRevoked)
}

func TestL4LostPushCostsAPollAtMost(t *testing.T) {
	w := newWorld(t, 1, 2, time.Minute)
	p, q := w.groups[0], w.groups[1]
	holder := w.asks(q, writer)
	waiter := w.asks(p, writer)
	p.unsubscribed[0] = true
	w.unlocks(holder)
	w.run(quietPollInterval)
	w.wantHolders(waiter)
}

func TestL4WaiterEntersAsSoonAsADeadHoldersSessionExpires(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	w.asks(q, writer)
	q.paused = true
	w.run(w.ttl / 7) // so that no heartbeat comes just in time
	waiter := w.asks(p, writer)
	w.run(w.ttl - w.ttl/7)
	w.wantHolders(waiter)
}

func TestL10RevokedWaiterKeepsItsPlace(t *testing.T) {
	w := newWorld(t, 3, 3, time.Second)
	holder := w.asks(w.groups[0], writer)
	waiter := w.asks(w.groups[1], writer)
	w.asks(w.groups[2], writer)
	w.revoke(waiter, 0, 1, 2)
	w.run(instant)
	w.unlocks(holder)
	w.wantHolders(waiter)
}

// The session's first page is pushed before the restart, and its next first page is a revocation.
// Checks: session/ends-when-opening-fails
func TestL10SessionIsNotOpenedInTwoIncarnations(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	first := w.asks(q, writer)
	holder := w.ask(p, writer)
	w.deliver(w.intercept(requestPacket, p, 0))
	w.intercept(replyPacket, p, 0)
	w.run(instant)
	w.unlocks(first)
	w.restart(0)
	w.fail(p, 0, quorum.ErrAgain)
	w.run(2 * w.ttl)

	p.severed[1] = true
	w.revoke(holder, 0, 1)
	w.run(w.ttl)
	w.wantOver(holder, ErrLost)
}
