package lock

import (
	"container/list"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
)

// One granted entry serves any number of the group's readers at once, or its writers one after
// another, with no round trip. That ends for good when a node says that the entry is wanted:
// later requests then get entries of their own, with the tickets that they have had all along.

// confirmDelay is how long an entry that might have lingered waits, once it is wanted, before
// it tells the nodes that it is in use. Most are dropped sooner, and the drop would have to wait.
const confirmDelay = 2 * time.Millisecond

// maxLingerRounding is the most by which an entry lingers less than it may.
const maxLingerRounding = 100 * time.Millisecond

// A lockState is this group's part in one lock.
type lockState struct {
	name  string
	field string

	queued      list.List // of *Request: those of which the nodes know nothing yet
	entries     int
	newest      *entry // while it waits or holds. Only this one is shared.
	writerWaits bool   // among the entries, not counting tries
	// Readers wait for the entry of an earlier one, in the hope of sharing it. Those with
	// tickets up to this one do not, as somebody is known to want the lock after them.
	hopelessUpTo clock.NodeTime

	batchRank int // its place in the batch that is being built, from 1
}

func newLockState(name string) *lockState {
	return &lockState{name: name, field: queue.Prefix.Field(name)}
}

// firstQueued returns nil if there is none.
func (l *lockState) firstQueued() *Request {
	if l.queued.Len() == 0 {
		return nil
	}
	r, _ := l.queued.Front().Value.(*Request)
	return r
}

func (t *Table) enqueue(r *Request) {
	r.queued = r.lock.queued.PushBack(r)
	t.poll.listeners++
	// The nodes must know of the writer before they grant to readers, or younger ones would pass it.
	// Rule: sharing/writer-is-not-hidden
	if r.Mode == queue.Write {
		r.lock.hopelessUpTo = r.ticket
	}
}

func (t *Table) dequeue(r *Request) {
	r.lock.queued.Remove(r.queued)
	r.queued = nil
	t.poll.listeners--
}

// startQueued starts the queued requests whose turn has come.
func (t *Table) startQueued(l *lockState, now clock.Time) {
	for r := l.firstQueued(); r != nil && !t.staysQueued(r); r = l.firstQueued() {
		t.dequeue(r)
		t.start(r, now)
	}
}

// staysQueued reports whether a request that is next in its lock's queue could not enter
// yet anyway, or is likely to share an entry soon.
func (t *Table) staysQueued(r *Request) bool {
	l := r.lock
	switch {
	case l.writerWaits:
		return true
	case !t.couldServe(l.newest, r):
		return false
	case l.newest.phase == waiting:
		return !l.newest.try && r.ticket > l.hopelessUpTo
	}
	return r.Mode == queue.Write && len(l.newest.requests) > 0
}

// start lets a request share its lock's newest entry, or else gives it one of its own.
func (t *Table) start(r *Request, now clock.Time) {
	previous := r.lock.newest
	if t.servesNow(previous, r, now) {
		t.stopLingering(previous)
		t.poll.sharedAt = now
		r.attachTo(previous)
		t.beginLease(r, now)
		return
	}
	t.addEntry(r, now)
	if previous != nil {
		t.advance(previous, now) // which drops it if it lingers
	}
}

// isShareable reports whether an entry may be used for more than the requests that it has.
func (t *Table) isShareable(e *entry) bool {
	if e == nil || e != e.lock.newest {
		return false
	}
	changesMode := e.phase == holding && (e.holding.upgrade != nil || e.holding.downgrading)
	// Rule: sharing/stops-when-wanted
	passesNobody := !e.wanted
	return passesNobody && t.mayShare && !changesMode
}

func (t *Table) couldServe(e *entry, r *Request) bool {
	// Rule: sharing/needs-same-mode
	return t.isShareable(e) && e.ttl == r.TTL && e.mode == r.Mode
}

func (t *Table) servesNow(e *entry, r *Request, now clock.Time) bool {
	if !t.couldServe(e, r) || e.phase != holding || e.lock.writerWaits {
		return false
	}
	// Rule: sharing/writer-is-alone
	hasRoom := r.Mode == queue.Read || len(e.requests) == 0
	return hasRoom && e.holding.end.Sub(now) > e.ttl/3
}

// staysInUse follows a request's letting go. It passes the entry on to the next writer if
// it may, and reports whether anybody uses it.
func (t *Table) staysInUse(e *entry, now clock.Time) bool {
	next := e.lock.firstQueued()
	if next != nil && t.servesNow(e, next, now) {
		t.dequeue(next)
		t.start(next, now)
	}
	return len(e.requests) > 0
}

// linger keeps an entry that nobody uses for d, and reports whether it may.
func (t *Table) linger(e *entry, d time.Duration, now clock.Time) bool {
	isAllowed := d > 0 && e.lingers && e.phase == holding
	if !isAllowed || !t.isShareable(e) {
		return false
	}
	// The time is rounded down, so that the drops of many locks share a batch.
	until := now.Add(d)
	step := clock.Time(min(d/4+1, maxLingerRounding))
	e.holding.lingerUntil = until - until%step
	t.poll.listeners++
	return true
}

func (t *Table) stopLingering(e *entry) {
	if e.phase == holding && e.holding.lingerUntil != 0 {
		e.holding.lingerUntil = 0
		t.poll.listeners--
	}
}

// lingersInVain reports whether an entry that holds is to be dropped, as nobody uses it.
func (t *Table) lingersInVain(e *entry, now clock.Time) bool {
	return len(e.requests) == 0 && (now >= e.holding.lingerUntil || !t.isShareable(e))
}

// markWanted takes a node's word that somebody waits behind an entry.
func (t *Table) markWanted(e *entry, now clock.Time) {
	if e.wanted {
		return
	}
	e.wanted = true
	e.lock.hopelessUpTo = t.lastTicket // or they would enter one by one, with a round trip each
	if e.phase == holding {
		e.confirmUse(now)
	}
}

// KeepToItself has a writer's entry end with its request, and returns the entry's key if it holds.
func (t *Table) KeepToItself(r *Request, now clock.Time) (key queue.Key, holds bool) {
	if !r.Holds() {
		return key, false
	}
	e := r.entry
	// Rule: value/entry-is-not-passed-on
	t.markWanted(e, now)
	t.advance(e, now)
	return e.key, true
}

// confirmUse has a holder that is wanted say that it no longer lingers. A try waits for that.
func (e *entry) confirmUse(now clock.Time) {
	if !e.lingers || !e.wanted {
		return
	}
	for node := range e.progress {
		p := &e.progress[node]
		p.nextSendAt = min(p.nextSendAt, now.Add(confirmDelay))
	}
}
