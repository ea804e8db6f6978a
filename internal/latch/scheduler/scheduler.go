// Package scheduler decides what a group does for its latches, and when. It combines the
// calls on each name into operations on the register, and tells callers and handles what
// comes of them.
//
// It is pure. Its methods take events, and add their consequences to the Output.
// Follow a count-down in arrivals.go, any other call in changes.go, and a waiter in waking.go.
// Who goes first under overload is in admission.go.
package scheduler

import (
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// maxOperations bounds those in flight, well below what a node queues.
const maxOperations = 2048

const (
	firstBackOff   = 2 * time.Millisecond
	longestBackOff = 200 * time.Millisecond
)

// A Scheduler is the state of one group's latches.
type Scheduler struct {
	// Output is for the driver to carry out and reset after each event.
	Output Output

	group    script.GroupID
	watches  map[string]*watch
	timers   clock.Timers[*watch]
	ready    []*watch // those that may need an operation, in turn
	newNames admissionQueue
	inFlight int    // operations, apart from the poll
	bundles  uint64 // made so far
	poll     poll
}

// A watch is the group's part in one name: its running handles and its calls.
//
// One Change at a time edits or reads the latch, so that a group never outbids itself,
// and views reach the handles in order. Beside it, one Arrive at a time is in flight.
type watch struct {
	clock.Timer
	name    string
	handles []*Handle
	ready   bool       // it is in Scheduler.ready
	queued  *admission // its place in Scheduler.newNames, or nil

	nextArrive []*Call
	nextChange []*Call // edits, reads, and arrivals that need a read first
	arriving   *Operation
	changing   *Operation

	readAt      clock.Time   // when the handles need a read, at the latest
	completions []completion // by node

	backOff  time.Duration // the last, or zero after a success
	resumeAt clock.Time
}

// New returns the scheduler of a group that has so many nodes.
func New(group script.GroupID, nodes int) *Scheduler {
	return &Scheduler{
		group:   group,
		watches: map[string]*watch{},
		poll:    poll{since: make([]clock.NodeTime, nodes), abandoned: map[string]bool{}},
	}
}

// Submit takes a call. For one that fails fast, noQuorum says why a majority is unavailable, if it is.
func (s *Scheduler) Submit(call *Call, now clock.Time, noQuorum error) {
	if noQuorum != nil && s.saturated() { // its turn would come only after many timeouts
		s.answer(call, Result{Err: noQuorum})
		return
	}
	w := s.watches[call.Name]
	if w == nil {
		w = s.addWatch(call.Name, now)
		if call.From == nil {
			s.newNames.add(w, call, now)
		}
	} else if w.queued != nil {
		s.newNames.join(w, call, now)
	}
	call.submittedAt = now
	w.enqueue(call)
	s.markReady(w)
}

// Withdraw takes back a call whose caller has left. It gets no answer from now on.
func (s *Scheduler) Withdraw(call *Call, noQuorum error) {
	call.withdrawn = true
	op := call.operation
	if op == nil {
		s.dropIfUnwanted(call.Name)
		return
	}
	op.wantedBy--
	// In an outage an Arrive waits unsent, and must start over without this arrival.
	mustStartOver := op == op.watch.arriving && noQuorum != nil
	if op.wantedBy == 0 || mustStartOver {
		op.cancelled = true
		s.Output.Cancels = append(s.Output.Cancels, op)
	}
}

// Tick does what is due.
func (s *Scheduler) Tick(now clock.Time) {
	for w := range s.timers.PopDue(now) {
		s.markReady(w)
	}
	if s.nextPoll() <= now {
		s.startPoll(now)
	}
}

// NextTick returns when something is due, or clock.Never.
func (s *Scheduler) NextTick() clock.Time { return min(s.timers.Next(), s.nextPoll()) }

// CanDispatch reports whether Dispatch has work to do.
func (s *Scheduler) CanDispatch() bool { return len(s.ready)+s.newNames.len() > 0 && !s.saturated() }

// Dispatch starts operations for the calls that have gathered, and the reads that are due.
func (s *Scheduler) Dispatch(c Conditions, noQuorum error) {
	for s.CanDispatch() {
		s.serve(s.takeNext(c.Now), c, noQuorum)
	}
}

// serve starts the operations that w needs, and forgets it once it needs none.
func (s *Scheduler) serve(w *watch, c Conditions, noQuorum error) {
	w.ready = false
	if c.Now < w.resumeAt && !slices.ContainsFunc(w.nextChange, failsFast) {
		s.timers.Set(w, w.resumeAt)
		return
	}
	if w.arriving == nil {
		s.startArrive(w, c, noQuorum)
	}
	if w.changing == nil {
		s.startChange(w, c.Now)
	}
	switch {
	case w.changing == nil && len(w.handles) > 0:
		s.timers.Set(w, w.readAt)
	case w.changing != nil || w.arriving != nil:
		s.timers.Set(w, clock.Never)
	default:
		s.removeWatch(w)
	}
}

func (s *Scheduler) removeWatch(w *watch) {
	delete(s.watches, w.name)
	s.timers.Remove(w)
}

func (s *Scheduler) addWatch(name string, now clock.Time) *watch {
	s.includeInPolls(name, now)
	w := &watch{name: name, readAt: clock.Never}
	s.watches[name] = w
	s.timers.Add(w)
	return w
}

func (s *Scheduler) markReady(w *watch) {
	if !w.ready && w.queued == nil {
		w.ready = true
		s.ready = append(s.ready, w)
	}
}

func (s *Scheduler) saturated() bool { return s.inFlight >= maxOperations }

// begin puts calls in flight.
func (s *Scheduler) begin(op *Operation, w *watch, calls []*Call) {
	*op = Operation{Name: w.name, Calls: calls, watch: w, wantedBy: len(calls)}
	for _, call := range calls {
		call.operation = op
	}
	s.inFlight++
}

// endOperation takes an operation's calls out of flight. After an error it also answers
// them, or queues them again.
func (s *Scheduler) endOperation(op *Operation, err error, c Conditions) {
	s.inFlight--
	s.markReady(op.watch)
	for _, call := range op.Calls {
		call.operation = nil
	}
	if err == nil {
		return
	}
	interrupted := op.cancelled || errors.Is(err, errs.ErrNoQuorum)
	transient := interrupted && !errs.Permanent(err)
	for _, call := range op.Calls {
		if transient && !call.FailFast {
			call.seenRunning = false
			op.watch.enqueue(call)
		} else {
			s.answer(call, Result{Err: err})
		}
	}
	if op.wantedBy > 0 {
		op.watch.pause(c)
	}
}

func (s *Scheduler) answer(call *Call, result Result) {
	if !call.withdrawn {
		s.Output.Answers = append(s.Output.Answers, Answer{Call: call, Result: result})
	}
}

func (w *watch) enqueue(call *Call) {
	if call.Arrival != nil {
		w.nextArrive = append(w.nextArrive, call)
	} else {
		w.nextChange = append(w.nextChange, call)
	}
}

// pause holds back w's next operation, for twice as long as the last time.
func (w *watch) pause(c Conditions) {
	w.backOff = min(max(2*w.backOff, firstBackOff), longestBackOff)
	w.resumeAt = c.Now.Add(time.Duration(float64(w.backOff) * (0.5 + c.Jitter)))
}

func failsFast(call *Call) bool   { return call.FailFast }
func isWithdrawn(call *Call) bool { return call.withdrawn }

// dropFirst takes n items off a queue without moving the rest, which may be many.
func dropFirst[T any](queue []T, n int) []T {
	clear(queue[:n])
	if n == len(queue) {
		return queue[:0]
	}
	return queue[n:]
}
