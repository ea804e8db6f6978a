package lock

import (
	"errors"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/lock/queue"
)

var lingeringWriter = Spec{Name: "a", Mode: queue.Write, Linger: time.Hour}

// Checks: sharing/writer-is-alone
func TestL1WritersOfOneGroupTakeTurnsOnOneEntry(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	p := w.groups[0]
	first := w.asks(p, writer)
	w.wantOver(w.asks(p, tryWriter), ErrBusy)
	w.unlocks(first)

	calls := []*call{w.asks(p, writer), w.asks(p, writer)}
	w.wantHolders(calls[0])
	w.letGo(calls[0])
	w.wantHolders(calls[1]) // with no round trip
}

// Checks: sharing/needs-same-mode
func TestL1ReaderDoesNotShareAWritersEntry(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	holder := w.asks(w.groups[0], writer)
	w.asks(w.groups[0], reader)
	w.wantHolders(holder)
}

// Checks: upgrade/needs-sole-lease
func TestL1SharedEntryIsNotUpgraded(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	readers := []*call{w.asks(w.groups[0], reader), w.asks(w.groups[0], reader)}
	w.upgrade(readers[0])
	w.run(instant)
	if !errors.Is(readers[0].err, ErrBusy) {
		t.Fatalf("the upgrade got %v", readers[0].err)
	}
	w.wantHolders(readers...)
}

// Checks: sharing/stops-when-wanted
func TestL4ReaderDoesNotShareAnEntryThatAWriterWaitsFor(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	for _, c := range []*call{w.asks(p, reader), w.asks(q, writer), w.asks(p, reader)} {
		w.wantHolders(c)
		w.unlocks(c)
	}
}

// Checks: sharing/needs-pushes
func TestL4GroupThatGetsNoPushesSharesNothing(t *testing.T) {
	w := newWorld(t, 1, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	w.subscribe(p, 0, false)
	holder := w.asks(p, reader)
	w.asks(q, writer)
	w.asks(p, reader)
	w.wantHolders(holder)
}

func TestL5TryFindsALingeringLockFree(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	p, q := w.groups[0], w.groups[1]
	w.unlocks(w.asks(p, lingeringWriter))
	again := w.ask(p, lingeringWriter)
	w.wantHolders(again) // with no round trip

	try := w.asks(q, tryWriter)
	w.run(instant)
	w.wantOver(try, ErrBusy)
	w.unlocks(again)

	w.unlocks(w.asks(p, lingeringWriter))
	w.wantHolders(w.asks(q, tryWriter))
}

func TestL10RevocationEndsAllLeasesOfAnEntry(t *testing.T) {
	w := newWorld(t, 3, 2, time.Second)
	readers := []*call{w.asks(w.groups[0], reader), w.asks(w.groups[0], reader)}
	rival := w.asks(w.groups[1], writer)
	w.revoke(readers[0], 0, 1)
	w.run(instant)
	for _, c := range readers {
		w.wantOver(c, errRevoked)
	}
	for _, c := range readers {
		w.wantHolders()
		w.unlocks(c)
	}
	w.wantHolders(rival)
}

func TestL2EachLeaseOfAnEntryHasItsOwnMaxHold(t *testing.T) {
	w := newWorld(t, 3, 1, time.Second)
	limited := w.asks(w.groups[0], Spec{Name: "a", Mode: queue.Read, MaxHold: w.ttl})
	other := w.asks(w.groups[0], reader)
	w.run(2 * w.ttl)
	w.wantOver(limited, errHeldTooLong)
	w.wantHolders(other)
}
