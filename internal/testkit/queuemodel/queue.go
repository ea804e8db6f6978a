package queuemodel

import (
	"math"
	"slices"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
)

const (
	never clock.NodeTime = math.MaxInt64
	// alarms is how many waiters are asked to call when what is in their way could die.
	alarms = 2
)

// A Queue is one lock on one node.
type Queue struct {
	Entries    []*Entry                     // in no order; dead ones stay until they are in the way, or swept
	Tombstones map[queue.Key]clock.NodeTime // their expiries

	node *Node
	due  clock.NodeTime // of its next review
}

func (q *Queue) sorted(order func(a, b *Entry) int, keep func(*Entry) bool) []*Entry {
	kept := slices.DeleteFunc(slices.Clone(q.Entries), func(e *Entry) bool { return !keep(e) })
	slices.SortStableFunc(kept, order)
	return kept
}

// Live returns the live entries, by key.
func (q *Queue) Live() []*Entry { return q.sorted(byKey, q.node.IsAlive) }

// Grants returns the live entries that have a grant, by key.
func (q *Queue) Grants() []*Entry {
	return q.sorted(byKey, func(e *Entry) bool { return e.Granted && q.node.IsAlive(e) })
}

// Waiters returns the other live entries, in their turn.
func (q *Queue) Waiters() []*Entry {
	return q.sorted(byTurn, func(e *Entry) bool { return !e.Granted && q.node.IsAlive(e) })
}

// Find returns the entry that has key, or nil. If a late Join has doubled it, a grant comes first.
func (q *Queue) Find(key queue.Key) (found *Entry) {
	for _, e := range q.Entries {
		if e.Key == key && (found == nil || e.Granted) {
			found = e
		}
	}
	return found
}

// IsRevoked reports whether key has a tombstone.
func (q *Queue) IsRevoked(key queue.Key) bool { return q.Tombstones[key] > q.node.Now }

func (q *Queue) remove(unwanted func(*Entry) bool) {
	q.Entries = slices.DeleteFunc(q.Entries, unwanted)
}

// run returns a status for each of a batch's commands for this lock.
func (q *Queue) run(b *queue.Batch, commands []queue.Command) []queue.Status {
	statuses := make([]queue.Status, len(commands))
	entries := make([]*Entry, len(commands))
	for i, command := range commands {
		switch {
		case command.Kind == queue.Drop:
			q.drop(command)
		case q.IsRevoked(*command.Key):
			statuses[i].Revoked = true
		default:
			entries[i] = q.put(b, command)
		}
	}
	for i, e := range entries {
		if e != nil && e.upgrades {
			statuses[i].UpgradePending = q.upgrade(e)
		}
	}
	q.conclude(entries)
	for i, e := range entries {
		if e != nil {
			statuses[i] = q.status(e, statuses[i].UpgradePending)
			e.upgrades = false
		}
	}
	return statuses
}

func (q *Queue) drop(command queue.Command) {
	if command.Mode != queue.KeepRevocation {
		delete(q.Tombstones, *command.Key)
	}
	q.takeOut(command)
}

// takeOut removes and returns the command's entry, if any. From another session, its doubles go too.
func (q *Queue) takeOut(command queue.Command) *Entry {
	old := q.Find(*command.Key)
	if old == nil {
		return nil
	}
	changesSession := old.Session.Serial != command.Session
	q.remove(func(e *Entry) bool { return e == old || changesSession && e.Key == old.Key })
	return old
}

// put returns the entry as a command leaves it.
func (q *Queue) put(b *queue.Batch, command queue.Command) *Entry {
	e := &Entry{
		Key:     *command.Key,
		Session: SessionID{Group: b.Group, Serial: command.Session},
		SentAt:  b.SentAt,
		Mode:    command.Mode,
		Lingers: command.Lingers,
		Holding: command.Kind == queue.Hold || command.Kind == queue.Upgrade,
	}
	var old *Entry
	if command.Kind != queue.Join {
		old = q.takeOut(command)
	}
	q.Entries = append(q.Entries, e)

	keepsGrant := e.Holding && old != nil && old.Granted
	if keepsGrant {
		e.Granted = true
		e.Wanted = old.Wanted
		if old.Mode == queue.Read {
			e.Mode = queue.Read
			e.upgrades = command.Kind == queue.Upgrade
		}
	}
	return e
}

// upgrade makes a reader the writer if nobody else has a grant. It reports
// whether that has failed because of an entry that may only linger.
func (q *Queue) upgrade(e *Entry) (isPending bool) {
	for _, other := range q.Grants() {
		if other != e {
			return other.Lingers
		}
	}
	q.remove(func(other *Entry) bool { return other.Granted && other != e })
	e.Mode = queue.Write
	e.upgrades = false
	return false
}

// conclude grants what it can, and notifies the entries other than those that get a reply.
func (q *Queue) conclude(replied []*Entry) {
	before := map[*Entry]queue.Status{}
	for _, e := range q.Entries {
		before[e] = e.Grant()
	}
	q.grantInTurn()
	q.markWanted()
	for _, e := range q.Grants() {
		if e.Grant() != before[e] && !slices.Contains(replied, e) {
			q.node.notify(e, e.Grant())
		}
	}
	q.setAlarms(replied)
}

func (q *Queue) grantInTurn() {
	for _, waiter := range q.Waiters() {
		if slices.ContainsFunc(q.Grants(), waiter.Conflicts) {
			return
		}
		q.remove(func(dead *Entry) bool { return dead.Granted && dead.Conflicts(waiter) })
		waiter.Granted = true
	}
}

// markWanted marks the grants that are in the way of a waiter, or of an upgrade.
func (q *Queue) markWanted() {
	waiters := q.Waiters()
	anyUpgrades := slices.ContainsFunc(q.Entries, func(e *Entry) bool { return e.upgrades })
	for _, e := range q.Grants() {
		switch {
		case len(waiters) > 0:
			e.Wanted = true
			e.Contested = e.Contested || !e.Holding && waiters[0].IsAheadOf(e)
		case anyUpgrades && !e.upgrades:
			e.Wanted = true
		}
	}
}

// setAlarms plans the next review, for when the first grant or the first waiter could die.
func (q *Queue) setAlarms(replied []*Entry) {
	waiters := q.Waiters()
	if len(waiters) == 0 {
		q.due = never
		return
	}
	due := min(q.node.Expiry(q.Grants()[0]), q.node.Expiry(waiters[0]))
	isPlanned := q.node.Now < q.due && q.due <= due
	if isPlanned {
		return
	}
	q.due = due
	for _, e := range waiters[:min(len(waiters), alarms)] {
		if !slices.Contains(replied, e) {
			q.node.notify(e, queue.Status{Alarm: q.due.Sub(q.node.Now)})
		}
	}
}

// status returns the reply to an entry's command.
func (q *Queue) status(e *Entry, upgradeIsPending bool) queue.Status {
	status := e.Grant()
	if e.Granted {
		status.UpgradePending = upgradeIsPending
		return status
	}
	if slices.Index(q.Waiters(), e) < alarms {
		status.Alarm = q.due.Sub(q.node.Now)
	}
	blocker := q.Blocker(e)
	if blocker != nil {
		status.Blocker = blocker.Name()
	}
	return status
}

// Blocker returns the first grant or the first waiter, whichever is ahead of a waiter and
// in its way. It returns nil if neither is, or if that is a grant which may only linger.
func (q *Queue) Blocker(waiter *Entry) *Entry {
	candidates := []*Entry{q.Grants()[0], q.Waiters()[0]}
	slices.SortFunc(candidates, byTurn)
	for _, e := range candidates {
		if !e.IsAheadOf(waiter) || !e.Conflicts(waiter) {
			continue
		}
		if e.Granted && e.Lingers {
			return nil
		}
		return e
	}
	return nil
}
