package scheduler

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
)

// These are all the ways in which a latch opens for a waiter:
//
//  1. The reply to its group's own last arrival shows a majority complete: openByOwnArrival.
//  2. A majority notifies the group that the round is complete: openByNotifications.
//  3. A read finds all the arrivals: updateByRead. Any call that is no arrival reads, and so do
//     - a notification that has not opened the round: Notified;
//     - the poll, for pushes that were lost, and rounds that no node has seen complete: polling.go;
//     - the start of a Wait: Waiting;
//     - the keep-alive, and the deadline: updateByRead.
//  4. It joins a latch that is open: AddHandle.
//
// Only by 3 and 4 does a waiter learn that its round has failed. Each way ends in an Update,
// on which Latch.finish, in package latch, closes Done or Failed.

const (
	// completionDelay is how long after one node's notification that a round is complete
	// a read starts, unless those of a majority have made it needless.
	completionDelay = 3 * time.Millisecond
	// waitDelay is how long after the start of a Wait a read does.
	waitDelay = 10 * time.Millisecond
)

// A completion is a node's last notification that a round is complete, if it has sent one.
type completion struct {
	record.Notification
	vote quorum.Vote
}

func (s *Scheduler) openByOwnArrival(op *Arrive, result register.Arrivals) {
	if result.Opened {
		s.open(op.watch, op.Header.Round)
	}
}

// Notified takes one notification of a node's push.
func (s *Scheduler) Notified(node int, vote quorum.Vote, n record.Notification, c Conditions) {
	w := s.watches[n.Name]
	if w == nil {
		return
	}
	if n.Complete == (record.Round{}) {
		s.readBy(w, c.Now)
		return
	}
	if w.completions == nil {
		w.completions = make([]completion, len(c.Nodes))
	}
	w.completions[node] = completion{Notification: n, vote: vote}
	s.openByNotifications(w, n, c)
	s.readBy(w, c.Now.Add(completionDelay))
	s.markReady(w)
}

// openByNotifications opens the round if a majority has sent n. They were complete, and
// settled on one ballot. Every later ballot hears from one of them, so that outcome is final.
func (s *Scheduler) openByNotifications(w *watch, n record.Notification, c Conditions) {
	votes := 0
	for node, other := range w.completions {
		// Rule: latch/notification-must-count
		if other.Notification == n && other.vote.Counts(quorum.Latches, c.Nodes[node]) == nil {
			votes++
		}
	}
	// Rule: latch/majority-must-notify
	if votes >= quorum.Majority(len(c.Nodes)) {
		s.open(w, n.Complete)
		w.completions = nil
	}
}

// updateByRead tells the handles what a Change has read, and plans the next read.
func (s *Scheduler) updateByRead(op *Change, v *register.View, c Conditions) {
	w := op.watch
	for _, h := range slices.Backward(w.handles) {
		s.update(w, updateOf(h, v))
	}
	w.readAt = min(w.readAt, op.startedAt.Add(v.KeepAlive()))
	untilDeadline := max(0, v.Deadline.Sub(c.NodeTime))
	if v.Deadline != 0 && untilDeadline < v.KeepAlive() {
		w.readAt = min(w.readAt, c.Now.Add(untilDeadline+time.Millisecond))
	}
}

// AddHandle takes a new handle that was made from the view of an Answer. No other event may
// come between the two, or the handle could miss its outcome.
func (s *Scheduler) AddHandle(h *Handle, v *register.View) {
	w := s.watches[h.Name]
	h.index = len(w.handles)
	w.handles = append(w.handles, h)
	s.update(w, updateOf(h, v))
}

// RemoveHandle takes the Close of a handle.
func (s *Scheduler) RemoveHandle(h *Handle) {
	if w, ok := s.watches[h.Name]; ok {
		w.remove(h)
		s.markReady(w)
		if len(w.handles) == 0 && len(s.poll.abandoned) < maxUnwatches {
			s.poll.abandoned[w.name] = true
		}
	}
}

// Waiting takes the start of a Wait.
func (s *Scheduler) Waiting(h *Handle, now clock.Time) { s.readNameBy(h.Name, now.Add(waitDelay)) }

func (s *Scheduler) readNameBy(name string, at clock.Time) {
	if w, ok := s.watches[name]; ok {
		s.readBy(w, at)
	}
}

// readBy makes sure that a read starts by at, if there are handles then.
func (s *Scheduler) readBy(w *watch, at clock.Time) {
	w.readAt = min(w.readAt, at)
	s.timers.Set(w, min(w.Due(), w.readAt))
}

func (s *Scheduler) open(w *watch, round record.Round) {
	for _, h := range slices.Backward(w.handles) {
		if h.Round == round {
			s.update(w, Update{Handle: h, Outcome: record.Opened})
		}
	}
}

func updateOf(h *Handle, v *register.View) Update {
	return Update{
		Handle:  h,
		Outcome: v.OutcomeOf(h.Round),
		Left:    v.Count - v.Arrived,
		Reason:  v.ReasonFor(h.Round),
		View:    v,
	}
}

// update is the only way to a handle.
func (s *Scheduler) update(w *watch, u Update) {
	s.Output.Updates = append(s.Output.Updates, u)
	if u.Final() {
		u.Handle.opened = u.Outcome == record.Opened
		w.remove(u.Handle)
	}
}

// remove puts the last handle in h's place, so a loop that removes must go backward.
func (w *watch) remove(h *Handle) {
	last := len(w.handles) - 1
	if h.index > last || w.handles[h.index] != h {
		return
	}
	w.handles[h.index] = w.handles[last]
	w.handles[h.index].index = h.index
	w.handles = slices.Delete(w.handles, last, last+1)
}
