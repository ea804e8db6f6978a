package lock

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// missingGrantDelay is how long a new holder waits for a node's own push before it
// sends HOLD there. In a hand-off that push is normally on its way.
const missingGrantDelay = 2 * time.Millisecond

type holdingState struct {
	end         clock.Time // of a majority's grants, unless they are renewed
	lingerUntil clock.Time // zero while it is in use
	upgrade     *attempt   // while one is under way
	upgraded    bool       // it writes, but some node may still have granted it only as a reader
	downgrading bool       // it reads, but no majority has acknowledged that yet
}

type revokedState struct {
	dropAt clock.Time // if its holders have not let go by then
}

// enter makes a waiter a holder. It goes on to get the grants of all nodes, so that
// its lease outlives any minority.
func (t *Table) enter(e *entry, now clock.Time) {
	t.setPhase(e, holding)
	e.holding.end = e.grantedUntil(e.mode)
	for node := range e.progress {
		p := &e.progress[node]
		if !p.awaitsReply {
			p.nextSendAt = min(p.nextSendAt, e.firstHoldAt(p, now))
		}
	}
	e.confirmUse(now)
	t.beginLease(e.requests[0], now)
}

// firstHoldAt returns when a holder tells a node that it has entered. Where it has the
// grant, only Inspect needs to know, so a short hold never says it.
func (e *entry) firstHoldAt(p *progress, now clock.Time) clock.Time {
	if p.sustained == 0 {
		return now.Add(missingGrantDelay)
	}
	return e.afterAWhile(now)
}

// afterAWhile returns the time for a command that is not urgent. It is rounded, so that many share a batch.
func (e *entry) afterAWhile(now clock.Time) clock.Time {
	at := now.Add(e.ttl / 3)
	return at - at%clock.Time(e.ttl/32)
}

func (t *Table) advanceHolding(e *entry, now clock.Time) {
	h := &e.holding
	if now < h.end { // a lease that has run out stays ended, whatever a late reply says
		if h.upgrade != nil {
			t.advanceUpgrade(e, now)
		}
		// Rule: upgrade/needs-majority#end
		end := e.grantedUntil(e.mode)
		if end != h.end {
			t.moveEnd(e, end)
		}
	}
	switch {
	case now >= h.end:
		for _, r := range e.requests {
			t.emit(r, Lost, r.validity.ExpiryCause())
		}
		t.leave(e, releaseWait{}, now)
	case t.lingersInVain(e, now):
		t.leave(e, releaseWait{}, now)
	case h.downgrading && e.acknowledged():
		h.downgrading = false
		t.emitAll(e, ModeChanged, nil)
	}
}

// moveEnd sets the end of a holder's grants, and with it that of each of its leases.
func (t *Table) moveEnd(e *entry, end clock.Time) {
	e.holding.end = end
	for _, r := range e.requests {
		leaseEnd := min(end, r.validity.Limit)
		if leaseEnd != r.validity.End {
			r.validity.End = leaseEnd
			t.emit(r, Renewed, nil)
		}
	}
}

// Upgrade tries to make a holding reader the writer. It is answered by ModeChanged.
func (t *Table) Upgrade(r *Request, now clock.Time) {
	if !r.Holds() || r.Upgrading() {
		return
	}
	e := r.entry
	// Rule: upgrade/needs-sole-lease
	if len(e.requests) > 1 {
		t.emit(r, ModeChanged, ErrBusy)
		return
	}
	e.holding.upgrade = &attempt{began: now, deadline: now.Add(quorum.Timeout), failFast: true}
	e.holding.downgrading = false
	for node := range e.progress { // whatever is on its way says nothing about this attempt
		e.progress[node].forgetWriteGrant()
		e.progress[node].sentAt = 0
	}
	e.broadcast(now)
	t.advance(e, now)
}

func (t *Table) advanceUpgrade(e *entry, now clock.Time) {
	h := &e.holding
	// Rule: upgrade/needs-majority#enter
	if e.mayEnter(queue.Write, now) {
		e.mode = queue.Write
		h.upgrade = nil
		h.upgraded = true
		t.emitAll(e, ModeChanged, nil)
		return
	}
	if err := t.upgradeError(e, *h.upgrade, now); err != nil {
		h.upgrade = nil
		e.broadcast(now) // which undoes it on the nodes that have granted it
		t.emitAll(e, ModeChanged, err)
	}
}

// upgradeError returns why an upgrade has failed, or nil if it may still succeed.
func (t *Table) upgradeError(e *entry, upgrade attempt, now clock.Time) error {
	if err := t.quorumError(e, upgrade, now); err != nil {
		return err
	}
	failed := 0
	for node, p := range e.progress {
		refused := p.acknowledged == e.version && p.writeGrantedAt == 0 && !p.upgradePending
		if refused || t.cause(e, upgrade, node) != nil {
			failed++
		}
	}
	if quorum.MajorityImpossible(len(e.progress), failed) || now >= upgrade.deadline {
		return ErrBusy
	}
	return nil
}

// Downgrade makes a holder a reader, or ends its attempt to upgrade. It is answered by ModeChanged.
func (t *Table) Downgrade(r *Request, now clock.Time) {
	if !r.Holds() {
		return
	}
	e := r.entry
	e.mode = queue.Read
	e.holding = holdingState{end: e.holding.end, downgrading: true}
	e.broadcast(now)
	t.advance(e, now)
}

// revoke ends the leases of an entry that some node has said is revoked.
func (t *Table) revoke(e *entry, now clock.Time) {
	t.emitAll(e, Lost, errRevoked)
	t.setPhase(e, revoked)
	e.revoked = revokedState{dropAt: now.Add(e.ttl)}
	e.expectTombstones()
}

// expectTombstones has the entry's DROP go to all nodes, even where no command has got through.
func (e *entry) expectTombstones() {
	for node := range e.progress {
		e.progress[node].mayExist = true
	}
}
