// Package latch provides a countdown latch over a majority of Redis nodes.
//
// Any process may create or join a latch by its name, count it down, and wait
// for it to reach zero. [Latch.Done] closes at zero and for no other reason: a
// latch that has expired, was deleted or cannot be reached is never taken for open.
//
// [NewNamed] makes a latch that knows who is missing, [NewOpen] one whose size
// is told later, and [Latch.ArriveAndWait] turns any latch into a cyclic barrier.
package latch

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

var (
	// ErrNotFound means that there is no latch of that name.
	ErrNotFound = errors.New("not found")
	// ErrCountMismatch means that the latch has another count, or other ids.
	ErrCountMismatch = errors.New("count mismatch")
	// ErrExpired means that the latch's TTL ran out, or that the round is so old
	// that its outcome is forgotten.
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
	coordinator  *coordinator
	name         string
	header       store.Header // as it was when the handle was made
	created      bool
	done, failed chan struct{}

	mu        sync.Mutex
	finished  bool // done or failed is closed
	err       error
	closed    bool
	left      int        // at most so many arrivals are to come
	unsettled []*arrival // of count-downs that failed, and may have counted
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
func (l *Latch) Round() uint64 { return l.header.Round.Number - l.header.First }

// Created reports whether the call that returned this handle made the latch.
func (l *Latch) Created() bool { return l.created }

// Close gives up this handle, and fails its waiters with [node.ErrClosed]. The
// latch and other handles are not affected.
func (l *Latch) Close() error {
	if l.finish(l.wrap(node.ErrClosed)) {
		l.coordinator.send((*departure)(l))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return nil
}

// Wait returns nil when the count reaches zero, and Err if the round fails. If
// ctx runs out of time, the error also says how many arrivals are left, and on a
// named latch the first few of them, as far as that can be learned in 80 ms.
func (l *Latch) Wait(ctx context.Context) (err error) {
	g := l.coordinator.group
	began := g.Clock.Now()
	if observe := g.Observer.LatchWaited; observe != nil {
		defer func() { observe(l.name, g.Clock.Now().Sub(began), err) }()
	}
	if finished, _ := l.state(); finished {
		ctx = context.WithoutCancel(ctx) // an outcome goes before the end of ctx
	} else {
		l.coordinator.send((*interest)(l))
	}
	select {
	case <-l.done:
		return nil
	case <-l.failed:
		return l.Err()
	case <-ctx.Done():
	}
	err = g.Blame(ctx, link.Latches, began)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s: %w", l.describe(!errors.Is(err, node.ErrNoQuorum)), err)
	}
	return l.wrap(err)
}

// lastLook is how long a Wait that has run out of time may take to learn who is missing.
const lastLook = 80 * time.Millisecond

func (l *Latch) describe(look bool) string {
	var few []string
	if look {
		ctx, cancel := context.WithTimeout(context.Background(), lastLook)
		defer cancel()
		r, err := l.ask(ctx, &call{edit: register.Keep, sample: l.header.Named})
		if err == nil && r.view.Round == l.header.Round {
			few = r.missing
		}
	}
	left := l.leftAtMost()
	if left > MaxCount {
		return "still waiting for Expect"
	}
	text := strconv.Itoa(left) + " left"
	if len(few) == 0 {
		return text
	}
	var quoted []string
	for _, id := range few {
		quoted = append(quoted, strconv.Quote(id))
	}
	if len(few) < left {
		quoted = append(quoted, "...")
	}
	return text + " (" + strings.Join(quoted, ", ") + ")"
}

// state reports whether the round has an outcome, and the error for a call on the handle.
func (l *Latch) state() (finished bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return true, l.wrap(node.ErrClosed)
	}
	return l.finished, l.err
}

// finish gives the handle its outcome, unless it has one.
func (l *Latch) finish(err error) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished {
		return false
	}
	if l.finished, l.err = true, err; err == nil {
		close(l.done)
	} else {
		close(l.failed)
	}
	return true
}

// learn takes in what a view says about the handle's round, and reports whether that has ended.
func (l *Latch) learn(v *register.View) (ended bool) {
	outcome := v.OutcomeOf(l.header.Round)
	if outcome != store.Running {
		l.finish(l.wrap(failure(v, l.header.Round)))
		return true
	}
	l.narrow(v.Count - v.Arrived)
	return false
}

// narrow takes in that at most left arrivals are to come.
func (l *Latch) narrow(left int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left = min(l.left, max(0, left))
}

// leftAtMost counts down from store.Unknown while the total is not known.
func (l *Latch) leftAtMost() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.left
}

// failure returns why round has failed, or nil if it runs or has opened.
func failure(v *register.View, round store.Round) error {
	switch v.OutcomeOf(round) {
	case store.Running, store.Opened:
		return nil
	case store.Aborted:
		if v.ReasonOf == round.Number && v.Reason != "" {
			return fmt.Errorf("%w: %q", ErrAborted, v.Reason)
		}
		return ErrAborted
	case store.Overdue:
		return ErrDeadline
	case store.Reset:
		return ErrReset
	case store.Deleted:
		return ErrDeleted
	default:
		return ErrExpired
	}
}

func (l *Latch) wrap(err error) error { return wrap(l.name, err) }

func wrap(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("latch %q: %w", name, err)
}

// ask has the coordinator run a call for this handle.
func (l *Latch) ask(ctx context.Context, c *call) (result, error) {
	l.mu.Lock()
	closed := l.closed
	l.mu.Unlock()
	if closed {
		return result{}, l.wrap(node.ErrClosed)
	}
	c.name, c.from = l.name, l
	r, err := l.coordinator.ask(ctx, c)
	return r, l.wrap(err)
}
