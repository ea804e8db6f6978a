// Package actor runs one goroutine that owns some state and a mailbox. Others
// reach that state only by sending it messages.
package actor

import (
	"context"
	"math"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/mailbox"
)

// Idle is what Receive returns when only a message can give it more to do.
const Idle time.Duration = math.MaxInt64

// A Behavior is an actor's state. Only the actor's goroutine calls its methods.
type Behavior[M any] interface {
	// Receive handles the messages that have gathered, and returns the longest
	// time that may pass before it is called again, with or without messages.
	// It must not keep the slice.
	Receive(batch []M) time.Duration
	// Finish is the last call. It gets the messages that Receive never did.
	Finish(unread []M)
}

// An Actor is the address of a running Behavior.
type Actor[M any] struct {
	mailbox *mailbox.Mailbox[M]
	done    chan struct{}
}

// Start runs behavior in a new goroutine, with a mailbox of the given capacity.
func Start[M any](behavior Behavior[M], capacity int) *Actor[M] {
	a := &Actor[M]{mailbox: mailbox.New[M](capacity), done: make(chan struct{})}
	go a.run(behavior)
	return a
}

func (a *Actor[M]) run(behavior Behavior[M]) {
	defer close(a.done)
	var alarm alarm
	defer alarm.stop()
	var batch []M
	for wait := Idle; ; wait = behavior.Receive(batch) {
		if wait > 0 {
			select {
			case <-a.mailbox.Ready():
			case <-alarm.within(wait):
				alarm.set = false
			}
		}
		var open bool
		if batch, open = a.mailbox.Drain(batch); !open {
			behavior.Finish(batch)
			return
		}
	}
}

// Tell sends a message, as [mailbox.Mailbox.Put] does.
func (a *Actor[M]) Tell(ctx context.Context, message M) error { return a.mailbox.Put(ctx, message) }

// TryTell sends a message, as [mailbox.Mailbox.TryPut] does.
func (a *Actor[M]) TryTell(message M) error { return a.mailbox.TryPut(message) }

// Ask sends a message and waits for the answer on reply. That channel needs one
// slot, so that the actor never waits for a caller who has left. The behavior
// must answer every such message, in Receive or at the latest in Finish.
func Ask[M, R any](ctx context.Context, a *Actor[M], message M, reply <-chan R) (answer R, err error) {
	if err := a.Tell(ctx, message); err != nil {
		return answer, err
	}
	select {
	case answer = <-reply:
		return answer, nil
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}

// Stop refuses further messages, and returns a channel that is closed once the
// goroutine has ended. Stopping twice is harmless.
func (a *Actor[M]) Stop() <-chan struct{} {
	a.mailbox.Close()
	return a.done
}

// An alarm is a timer that, once set, only moves to an earlier time. Ringing early
// costs one empty Receive, whereas resetting a timer for every batch would cost each batch.
type alarm struct {
	timer *time.Timer
	at    time.Time
	set   bool
}

func (a *alarm) within(wait time.Duration) <-chan time.Time {
	if wait == Idle {
		return nil
	}
	if a.timer == nil {
		a.timer = time.NewTimer(wait)
	}
	if !a.set || wait < time.Until(a.at) {
		a.timer.Reset(wait)
		a.at, a.set = time.Now().Add(wait), true
	}
	return a.timer.C
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}
