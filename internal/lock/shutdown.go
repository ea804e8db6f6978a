package lock

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/quorum"
)

const (
	// closeTimeout is how long closing waits for a majority to take the releases.
	// It starts anew with each that may wake a waiter.
	closeTimeout = 900 * time.Millisecond
	// closeGrace is how much longer it waits for the other nodes.
	closeGrace = 100 * time.Millisecond
)

// RefuseWaiters refuses the requests that have not entered, and all later ones.
// Leases go on, but no entry lingers.
func (t *Table) RefuseWaiters(now clock.Time) {
	t.refusesRequests = true
	t.mayShare = false
	for _, e := range t.entryTimers.Items() {
		for r := e.lock.firstQueued(); r != nil; r = e.lock.firstQueued() {
			t.dequeue(r)
			t.emit(r, Refused, errs.ErrClosed)
		}
		if e.phase == waiting {
			t.emitAll(e, Refused, errs.ErrClosed)
			e.wanted = true // others may wait behind it, which nodes tell only those that they have granted
			t.leave(e, releaseWait{}, now)
		}
		t.advance(e, now)
	}
}

// Held reports whether some caller has a lease, or a revoked one that it has not let go.
func (t *Table) Held() bool { return t.leases > 0 }

// BeginClose ends all requests, and has later ones refused. The next batch to a node closes
// the sessions, which frees any number of locks at once. The DROPs that follow wake those who
// wait, and leave nothing for the sweep.
func (t *Table) BeginClose(now clock.Time) {
	t.RefuseWaiters(now)
	t.closed = true
	t.drainTimeout = now.Add(closeTimeout)
	entries := t.entryTimers.Items()
	for _, wanted := range []bool{true, false} { // there may be no time for all
		for _, e := range entries {
			if e.wanted == wanted {
				t.closeEntry(e, now)
			}
		}
	}
	t.pollSessions(now)
}

func (t *Table) closeEntry(e *entry, now clock.Time) {
	if e.phase == holding {
		t.emitAll(e, Lost, errGroupClosed)
	}
	if e.phase == holding || e.phase == revoked {
		t.leave(e, releaseWait{}, now)
		t.advance(e, now)
	}
}

// Drained reports whether the nodes have had their time to drop the entries, after BeginClose.
func (t *Table) Drained(now clock.Time) bool {
	droppedByMajority, availableAreDone := t.drainProgress()
	if droppedByMajority {
		t.drainTimeout = min(t.drainTimeout, now.Add(closeGrace))
	} else {
		// Without its DROP, those behind an entry would wait until its session was to expire.
		// Rule: session/close-wakes-waiters
		t.drainTimeout = max(t.drainTimeout, t.majorityHandedOffAt().Add(closeTimeout))
	}
	done := droppedByMajority && availableAreDone
	if !done && now < t.drainTimeout {
		return false
	}
	t.drainTimeout = clock.Never
	return true
}

func (t *Table) majorityHandedOffAt() clock.Time {
	times := make([]clock.Time, 0, quorum.UsualMaxNodes)
	for node := range t.pipelines {
		times = append(times, t.pipelines[node].handedOffAt)
	}
	return quorum.MajorityValue(times)
}

func (t *Table) drainProgress() (droppedByMajority, availableAreDone bool) {
	availableAreDone = true
	for node := range t.pipelines {
		if t.pipelines[node].available() && t.pipelines[node].reviewDue {
			availableAreDone = false
		}
	}
	for _, e := range t.entries {
		if !e.onMajority(func(p *progress) bool { return !p.mayExist }) {
			return false, false
		}
		for node := range e.progress {
			if e.progress[node].mayExist && t.pipelines[node].available() {
				availableAreDone = false
			}
		}
	}
	return true, availableAreDone
}

// Finish answers the callers that still wait, after Drained.
func (t *Table) Finish() {
	for _, e := range t.entryTimers.Items() {
		if e.leaving.wait.request != nil {
			t.endReleaseWait(e, Released, errs.ErrClosed)
		}
	}
}
