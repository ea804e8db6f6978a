package lock

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// The bounds of an attempt's pause before it asks a node again.
const (
	minBackOff = time.Millisecond
	maxBackOff = 100 * time.Millisecond
)

// addEntry makes a request a waiter on the nodes.
func (t *Table) addEntry(r *Request, now clock.Time) {
	e := &entry{
		serial:   t.nextSerial(),
		ttl:      r.TTL,
		try:      r.Try,
		lock:     r.lock,
		mode:     r.Mode,
		lingers:  r.Linger > 0 && t.mayShare,
		progress: make([]progress, len(t.pipelines)),
		phase:    waiting,
	}
	e.key = queue.NewKey(r.ticket, t.config.Group, e.serial)
	e.waiting = attempt{began: r.askedAt, deadline: clock.Never, failFast: r.Try}
	if r.Try {
		e.waiting.deadline = now.Add(quorum.Timeout)
	}
	e.requests = e.first[:0]
	r.attachTo(e)

	e.lock.entries++
	e.lock.newest = e
	if e.holdsBackQueued() {
		e.lock.writerWaits = true
	}
	t.entries[e.serial] = e
	t.entryTimers.Add(e)
	t.poll.listeners++
	e.broadcast(now)
	t.schedule(e, now)
}

// holdsBackQueued reports whether the group's later requests stay queued while this entry waits.
func (e *entry) holdsBackQueued() bool { return e.mode == queue.Write && !e.try }

func (t *Table) advanceWaiting(e *entry, now clock.Time) {
	if e.mayEnter(e.mode, now) {
		t.enter(e, now)
		return
	}
	if err := t.quorumError(e, e.waiting, now); err != nil {
		t.emitAll(e, Refused, err)
		t.leave(e, releaseWait{}, now)
		return
	}
	if e.try && (e.blocked() || now >= e.waiting.deadline) {
		// Its caller waits for the drop, or its entry could make the next try fail.
		dropping := attempt{deadline: now.Add(quorum.Timeout / 3)}
		t.leave(e, releaseWait{request: e.requests[0], attempt: dropping, refusesTry: true}, now)
	}
}

// rejoin gives a waiter that has been revoked, as it was taken for the holder, a new entry with
// its old ticket. Had it kept its key, a late DROP could remove the tombstone of a later revocation.
func (t *Table) rejoin(e *entry, now clock.Time) {
	r := e.requests[0]
	e.expectTombstones()
	t.leave(e, releaseWait{}, now)
	t.addEntry(r, now)
	r.entry.waiting = e.waiting
}

// blocked reports whether a majority names one and the same entry ahead. Different ones prove
// nothing: slow nodes still show entries that have left, and simultaneous tries would all fail.
func (e *entry) blocked() bool {
	for node := range e.progress {
		blocker := e.progress[node].blocker
		// Rule: lock/try-needs-same-blocker
		namesIt := func(p *progress) bool { return p.blocker == blocker }
		if blocker != "" && e.onMajority(namesIt) {
			return true
		}
	}
	return false
}

// nextBackOff doubles an attempt's pause, and returns it give or take a half.
func (t *Table) nextBackOff(a *attempt) time.Duration {
	a.backOff = min(max(2*a.backOff, minBackOff), maxBackOff)
	return a.backOff/2 + time.Duration(t.config.Random.Int64N(int64(a.backOff)))
}
