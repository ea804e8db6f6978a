package scheduler

import (
	"container/list"
	"slices"

	"github.com/quorate/quorate/internal/clock"
)

// Once maxOperations are in flight, the rest wait. If they were served in the order of their
// coming, a lasting overload would let each start just before its caller gives up, and none
// would finish. So the order is:
//
//  1. names on which work has begun: they have a handle, or have had an operation;
//  2. new names;
//  3. new names that are overdue, the latest first, since it has the most time left.

const (
	// A new name is overdue once its callers have waited for this part of their time.
	overdueDivisor = 4
	// maxTurnsPassed is how often in a row the new names let begun work go first.
	maxTurnsPassed = 7
)

// An admissionQueue holds the names that have yet to get their first operation.
type admissionQueue struct {
	timely      list.List // of *admission, as is overdue
	overdue     list.List
	turnsPassed int
}

// An admission is a name's place in that queue.
type admission struct {
	watch     *watch
	overdueAt clock.Time
	list      *list.List
	element   *list.Element
}

// takeNext returns the watch whose turn it is. There must be one.
func (s *Scheduler) takeNext(now clock.Time) *watch {
	q := &s.newNames
	// Rule: overload/begun-work-goes-first
	begunGoesFirst := len(s.ready) > 0 && q.turnsPassed < maxTurnsPassed
	if q.len() > 0 && !begunGoesFirst {
		q.turnsPassed = 0
		return q.take(now)
	}
	if q.len() > 0 {
		q.turnsPassed++
	}
	w := s.ready[0]
	s.ready = dropFirst(s.ready, 1)
	return w
}

// dropIfUnwanted forgets a new name whose callers have all left, since its turn may never come.
func (s *Scheduler) dropIfUnwanted(name string) {
	w := s.watches[name]
	if w == nil || w.queued == nil {
		return
	}
	// Callers tend to leave in the order of their coming, so this is soon over.
	stillWanted := slices.IndexFunc(w.nextChange, func(call *Call) bool { return !call.withdrawn })
	if stillWanted >= 0 {
		w.nextChange = dropFirst(w.nextChange, stillWanted)
		return
	}
	s.newNames.remove(w)
	s.removeWatch(w)
}

func (q *admissionQueue) len() int { return q.timely.Len() + q.overdue.Len() }

func (q *admissionQueue) add(w *watch, call *Call, now clock.Time) {
	w.queued = &admission{watch: w, overdueAt: overdueAt(call, now)}
	w.queued.appendTo(&q.timely)
}

// join takes a further call on a name that is in the queue.
func (q *admissionQueue) join(w *watch, call *Call, now clock.Time) {
	switch {
	case call.From != nil: // its work has begun
		q.remove(w)
	case w.queued.list == &q.overdue:
		q.remove(w)
		q.add(w, call, now)
	default:
		w.queued.overdueAt = max(w.queued.overdueAt, overdueAt(call, now))
	}
}

func (q *admissionQueue) remove(w *watch) {
	w.queued.list.Remove(w.queued.element)
	w.queued = nil
}

// take removes the name whose turn it is. There must be one.
func (q *admissionQueue) take(now clock.Time) *watch {
	for q.timely.Len() > 0 {
		first := q.timely.Front().Value.(*admission)
		// Rule: overload/overdue-goes-last
		if now <= first.overdueAt {
			q.remove(first.watch)
			return first.watch
		}
		q.timely.Remove(first.element)
		first.appendTo(&q.overdue)
	}
	latest := q.overdue.Back().Value.(*admission)
	q.remove(latest.watch)
	return latest.watch
}

func (a *admission) appendTo(l *list.List) {
	a.list = l
	a.element = l.PushBack(a)
}

func overdueAt(call *Call, now clock.Time) clock.Time {
	if call.Timeout == 0 {
		return clock.Never
	}
	return now.Add(call.Timeout / overdueDivisor)
}
