// Package latch provides a countdown latch over a majority of Redis nodes.
//
// Any process may create or join a latch by its name, count it down, and wait
// for it to reach zero. [Latch.Done] closes at zero and for no other reason: a
// latch that has expired, was deleted or cannot be reached is never taken for open.
//
// [NewNamed] makes a latch that knows who is missing, [NewOpen] one whose size
// is told later, and [Latch.ArriveAndWait] turns any latch into a cyclic barrier.
// [Latch.Resolve] hands the waiters a result, and [Latch.Progress] follows the arrivals.
package latch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/scope"
	"github.com/quorate/quorate/node"
)

var (
	// ErrNotFound means that there is no latch of that name.
	ErrNotFound = errors.New("not found")
	// ErrCountMismatch means that the latch has another count, or other ids.
	ErrCountMismatch = errors.New("count mismatch")
	// ErrExpired means that the latch's TTL ran out, that a majority of the nodes has
	// lost it, or that the round is so old that its outcome is forgotten.
	ErrExpired = errors.New("expired")
	// ErrReset means that the next round was started before this one opened.
	ErrReset = errors.New("reset")
	// ErrAborted means that somebody called Abort. The error's text has the reason.
	ErrAborted = errors.New("aborted")
	// ErrDeleted means that somebody called Delete.
	ErrDeleted = errors.New("deleted")
	// ErrDeadline means that the latch's deadline passed before it opened.
	ErrDeadline = errors.New("its deadline has passed")
	// ErrUnknownID means that a named latch does not wait for this arrival.
	ErrUnknownID = errors.New("unknown id")
	// ErrNoTotal means that a latch from NewOpen has not been told its total.
	ErrNoTotal = errors.New("the total is not known until Expect")
)

// A Latch is a handle on one round of a latch. It is safe for concurrent use.
//
// Until its round has an outcome, the handle keeps the latch alive, so Close one
// that you abandon. After that it holds no resources.
type Latch struct {
	driver  *driver
	handle  scheduler.Handle
	created bool
	done    chan struct{}
	failed  chan struct{}
	closed  atomic.Bool

	mu       sync.Mutex
	finished bool // done or failed is closed
	err      error
	left     int                  // at most so many arrivals are to come
	toRepeat []*scheduler.Arrival // of count-downs that failed, and may have counted
	result   *string              // or nil
	reason   string               // of an Abort

	// These are for Progress.
	count   int           // the total, or record.UnknownCount
	arrived int           // at least
	changed chan struct{} // or nil; closed at the next change of those, or at the outcome
}

func (d *driver) newLatch(name string, header record.Header) *Latch {
	return &Latch{
		driver: d,
		handle: scheduler.Handle{Name: name, Header: header},
		done:   make(chan struct{}),
		failed: make(chan struct{}),
		left:   header.Count,
		count:  header.Count,
	}
}

// Done returns a channel that is closed when the count reaches zero, and for no
// other reason. Select on [Latch.Failed] as well.
func (l *Latch) Done() <-chan struct{} { return l.done }

// Failed returns a channel that is closed when Done never will be. Err says why.
func (l *Latch) Failed() <-chan struct{} { return l.failed }

// Err returns why the round has failed, or nil while it runs and once it has opened.
func (l *Latch) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Round returns the number of the handle's round: 0 for a new latch, and one more
// after each Reset.
func (l *Latch) Round() uint64 { return l.handle.Round.Number - l.handle.FirstRound }

// Created reports whether the call that returned this handle made the latch.
func (l *Latch) Created() bool { return l.created }

// Close gives up this handle, and fails its waiters with [node.ErrClosed]. The
// latch and other handles are not affected.
func (l *Latch) Close() error {
	wasRunning := l.finish(node.ErrClosed)
	l.closed.Store(true)
	if wasRunning {
		l.driver.send(handleClosed{latch: l})
	}
	return nil
}

// Wait returns nil when the count reaches zero, and Err if the round fails. If
// ctx runs out of time, the error also says how many arrivals are left, and on a
// named latch the first few of them, as far as that can be learned in 80 ms.
func (l *Latch) Wait(ctx context.Context) (err error) {
	g := l.driver.group
	began := g.Clock.Now()
	span := g.Hooks.LatchWaitStarted(ctx, l.handle.Name)
	defer func() {
		g.Hooks.End(span, err)
		g.Hooks.LatchWaited(l.handle.Name, g.Clock.Now().Sub(began), err)
	}()
	finished, _ := l.state()
	if finished {
		ctx = context.WithoutCancel(ctx) // an outcome goes before the end of ctx
	} else {
		l.driver.send(waitStarted{latch: l})
	}
	select {
	case <-l.done:
		return nil
	case <-l.failed:
		return l.Err()
	case <-ctx.Done():
	}
	err = g.ContextError(ctx, quorum.Latches, began)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s: %w", l.describeWait(err), err)
	}
	return l.wrap(err)
}

// state reports whether the round has an outcome, and the error for a call on the handle.
func (l *Latch) state() (finished bool, err error) {
	if l.closed.Load() {
		return true, l.wrap(node.ErrClosed)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if errors.Is(l.err, errShuttingDown) {
		return false, nil
	}
	return l.finished, l.err
}

// update takes in what the scheduler says about the handle's round.
func (l *Latch) update(u scheduler.Update) {
	l.mu.Lock()
	defer l.mu.Unlock()
	stillTakesCalls := !l.finished || errors.Is(l.err, errShuttingDown)
	if stillTakesCalls && u.View != nil {
		l.learnLocked(u.View)
	}
	if l.finished {
		return
	}
	if u.Final() {
		l.reason = u.Reason
		l.finishLocked(cmp.Or(u.Err, errorOf(u.Outcome, u.Reason)))
	} else {
		l.left = min(l.left, max(0, u.Left))
	}
}

// learnLocked takes from a view what it shows of the handle's round.
func (l *Latch) learnLocked(v *register.View) {
	if v.Round == l.handle.Round {
		l.noteProgressLocked(v.Count, v.Arrived)
	}
	if value, ok := v.ResultFor(l.handle.Round); ok {
		l.result = new(value)
	}
}

// finish gives the handle its outcome, unless it has one. A nil err opens it.
func (l *Latch) finish(err error) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished {
		return false
	}
	l.finishLocked(err)
	return true
}

func (l *Latch) finishLocked(err error) {
	l.finished = true
	l.err = l.wrap(err)
	if err == nil {
		close(l.done)
	} else {
		close(l.failed)
	}
	l.announceChangeLocked()
}

// lowerLeft takes in that, after a count-down of this handle, at most left arrivals are to come.
func (l *Latch) lowerLeft(left int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left = min(l.left, max(0, left))
	totalIsKnown := l.count != record.UnknownCount
	if totalIsKnown && left > 0 { // the last arrival shows as the outcome
		l.noteProgressLocked(l.count, l.count-left)
	}
}

// leftAtMost counts down from record.UnknownCount while the total is not known.
func (l *Latch) leftAtMost() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.left
}

// failure returns why round has failed, or nil if it runs or has opened.
func failure(v *register.View, round record.Round) error {
	return errorOf(v.OutcomeOf(round), v.ReasonFor(round))
}

func errorOf(outcome record.Outcome, reason string) error {
	switch outcome {
	case record.Running, record.Opened:
		return nil
	case record.Aborted:
		if reason != "" {
			return fmt.Errorf("%w: %q", ErrAborted, reason)
		}
		return ErrAborted
	case record.DeadlinePassed:
		return ErrDeadline
	case record.Reset:
		return ErrReset
	case record.Deleted:
		return ErrDeleted
	default:
		return ErrExpired
	}
}

func (l *Latch) wrap(err error) error { return wrap(l.handle.Name, err) }

func wrap(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", scope.Describe("latch", name), err)
}
