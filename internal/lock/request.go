package lock

import (
	"container/list"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// A Spec is what a caller asks for. It does not change.
type Spec struct {
	Name    string
	Mode    queue.Mode
	TTL     time.Duration
	MaxHold time.Duration // or zero
	Linger  time.Duration // or zero
	Try     bool
	Caller  Caller
}

// A Request is one call for a lock, from the asking until it lets go.
type Request struct {
	Spec
	clock.Timer // of its MaxHold

	ticket  clock.NodeTime
	askedAt clock.Time
	lock    *lockState

	queued   *list.Element // while it waits in its lock's queue
	entry    *entry        // from then on, until it lets go or is lost
	slot     int           // among that entry's requests
	entered  bool
	validity Validity // once it has entered
}

// Holds reports whether the request holds the lock.
func (r *Request) Holds() bool { return r.entry != nil && r.entry.phase == holding }

// Writes reports whether it holds the lock as the writer.
func (r *Request) Writes() bool { return r.Holds() && r.entry.mode == queue.Write }

// Upgrading reports whether an Upgrade is under way.
func (r *Request) Upgrading() bool { return r.Holds() && r.entry.holding.upgrade != nil }

// Downgrading reports whether a Downgrade is under way.
func (r *Request) Downgrading() bool { return r.Holds() && r.entry.holding.downgrading }

// Acquire starts a request, which is answered by Acquired or Refused. Its ticket is nodeTime.
func (t *Table) Acquire(r *Request, nodeTime clock.NodeTime, now clock.Time) {
	if t.refusesRequests {
		t.emit(r, Refused, errs.ErrClosed)
		return
	}
	r.ticket = t.nextTicket(nodeTime)
	r.askedAt = now
	t.poll.askedAt = now
	r.lock = t.locks[r.Name]
	if r.lock == nil {
		r.lock = newLockState(r.Name)
		t.locks[r.Name] = r.lock
	}
	// Rule: sharing/passes-no-local-waiter
	hasTurn := r.lock.queued.Len() == 0 && !t.staysQueued(r)
	if r.Try || hasTurn {
		t.start(r, now)
	} else {
		t.enqueue(r)
		t.startQueued(r.lock, now)
	}
}

// nextTicket keeps the group's own requests in order.
func (t *Table) nextTicket(nodeTime clock.NodeTime) clock.NodeTime {
	if t.lastTicket.Sub(nodeTime) > quorum.Timeout {
		t.lastTicket = 0 // it was a bad estimate, and must not hold back all later ones
	}
	t.lastTicket = max(nodeTime, t.lastTicket+1)
	return t.lastTicket
}

// Release ends a request that has entered. It is answered by Released: at once if the entry is
// kept, and otherwise when a majority has dropped it. If it fails fast, that does not wait for
// a lost quorum to return, but the drop is repeated all the same.
func (t *Table) Release(r *Request, failFast bool, now clock.Time) {
	e := r.entry
	if e == nil {
		t.emit(r, Released, nil)
		return
	}
	t.detach(r)
	if t.staysInUse(e, now) || t.linger(e, r.Linger, now) {
		t.emit(r, Released, nil)
	} else {
		release := attempt{began: r.askedAt, deadline: clock.Never, failFast: failFast}
		if failFast {
			release.deadline = now.Add(quorum.Timeout)
		}
		t.leave(e, releaseWait{request: r, attempt: release}, now)
	}
	t.advance(e, now)
}

// Abandon ends a request, however far it has come. It is not answered.
func (t *Table) Abandon(r *Request, now clock.Time) {
	e := r.entry
	switch {
	case r.queued != nil:
		t.dequeue(r)
		t.startQueued(r.lock, now)
	case e != nil:
		t.detach(r)
		if !t.staysInUse(e, now) {
			t.leave(e, releaseWait{}, now)
		}
		t.advance(e, now)
	}
}

func (r *Request) attachTo(e *entry) {
	r.entry = e
	r.slot = len(e.requests)
	e.requests = append(e.requests, r)
}

// beginLease lets a request enter on its entry's grants.
func (t *Table) beginLease(r *Request, now clock.Time) {
	limit := clock.Never
	canBeAdded := r.MaxHold < clock.Never.Sub(now)/2
	if r.MaxHold > 0 && canBeAdded {
		limit = now.Add(r.MaxHold)
		t.limitTimers.Add(r)
		t.limitTimers.Set(r, limit)
	}
	r.entered = true
	r.validity = Validity{End: min(r.entry.holding.end, limit), Limit: limit}
	t.leases++
	t.emit(r, Acquired, nil)
}

// detach parts a request from its entry, for good.
func (t *Table) detach(r *Request) {
	e := r.entry
	last := len(e.requests) - 1
	e.requests[r.slot] = e.requests[last]
	e.requests[r.slot].slot = r.slot
	e.requests[last] = nil
	e.requests = e.requests[:last]
	r.entry = nil
	if !r.entered {
		return
	}
	t.leases--
	if r.validity.Limit != clock.Never {
		t.limitTimers.Remove(r)
	}
}
