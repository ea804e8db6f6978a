// Package coordinator has the loop on which the lock's and the latch's coordinators run.
//
// A coordinator has three parts. Its core decides, and is pure: events and times go in,
// and requests and results come out. Its Driver carries those between the core, the
// callers and the nodes. The Loop here has the goroutines, the mailbox and the clock.
package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/coalesce"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/quorum"
)

// mailboxSize bounds the mailbox. Senders wait for room, which is soon made: the loop
// waits for no node and no caller, only for mutexes that are held briefly.
const mailboxSize = 8192

// A Driver is one primitive's side of the loop. Only the loop's goroutine calls it.
type Driver[M any] interface {
	// HandleMessage takes a message from Send or Go.
	HandleMessage(message M, now clock.Time)
	// Pushed and NodeChanged take what a quorum.Coordinator is told.
	Pushed(node int, vote quorum.Vote, push string, now clock.Time)
	NodeChanged(node int, now clock.Time)

	// Tick follows the messages that have gathered, and does what is due.
	Tick(now clock.Time)
	// NextTick returns when Tick must be called at the latest, or clock.Never.
	NextTick(now clock.Time) clock.Time

	// Dispatch sends to the nodes what is ready for them.
	Dispatch(now clock.Time)
	// NextDispatch returns from when on something is, or clock.Never.
	NextDispatch() clock.Time

	// RefuseWaiters starts the group's Shutdown: it fails those who wait, and lets other work go on.
	RefuseWaiters(now clock.Time)
	// Busy is asked after RefuseWaiters, and reports whether a Close would cut such work short.
	Busy(now clock.Time) bool

	// BeginClose starts the end. Calls that come after it must be answered by Finish at the latest.
	BeginClose(now clock.Time)
	// Drained is asked after BeginClose, and reports whether the loop may stop.
	Drained(now clock.Time) bool
	// Finish is the last call. It answers whoever still waits.
	Finish()
}

// A Loop is a running coordinator, whose callers send it messages of type M.
type Loop[M any] struct {
	// Callers is for the driver, to note the callers that it answers and that come back.
	Callers coalesce.Coalescer

	clock  *clock.Clock
	driver Driver[M]
	actor  *actor.Actor[envelope[M]]

	lifetime   context.Context //nolint:containedctx // of the operations; it ends in Close
	cancel     context.CancelFunc
	operations sync.WaitGroup

	drained chan struct{} // closed once Close need wait no longer

	// Only the actor touches these.
	draining     bool
	awaitingIdle []chan struct{} // each is closed once the driver is not busy
}

// An envelope holds a message for the driver's HandleMessage, or else something from the group.
type envelope[M any] struct {
	message   M
	fromGroup func(now clock.Time)
}

// Start runs driver on a new loop, which must be closed. The loop calls the driver only
// once it has been sent something.
func Start[M any](c *clock.Clock, driver Driver[M]) *Loop[M] {
	l := &Loop[M]{clock: c, driver: driver, drained: make(chan struct{})}
	l.lifetime, l.cancel = context.WithCancel(context.Background())
	l.actor = actor.Start(behavior[M]{l}, mailboxSize)
	return l
}

// Send delivers a message, or returns errs.ErrClosed if the loop has stopped.
func (l *Loop[M]) Send(message M) error { return l.tell(envelope[M]{message: message}) }

func (l *Loop[M]) tell(e envelope[M]) error {
	if err := l.actor.Tell(context.Background(), e); err != nil {
		return errs.ErrClosed
	}
	return nil
}

// Go is for the driver. It runs an operation on a goroutine of its own, and sends the
// loop the result. The operation's context ends with cancel, or in Close.
func (l *Loop[M]) Go(operation func(context.Context) M) (cancel context.CancelFunc) {
	ctx, cancel := context.WithCancel(l.lifetime)
	l.operations.Go(func() {
		defer cancel()
		_ = l.Send(operation(ctx)) // if the loop has stopped, Finish has answered for it
	})
	return cancel
}

// Pushed is part of quorum.Coordinator.
func (l *Loop[M]) Pushed(node int, vote quorum.Vote, push string) {
	_ = l.tell(envelope[M]{fromGroup: func(now clock.Time) { l.driver.Pushed(node, vote, push, now) }})
}

// NodeChanged is part of quorum.Coordinator.
func (l *Loop[M]) NodeChanged(node int) {
	_ = l.tell(envelope[M]{fromGroup: func(now clock.Time) { l.driver.NodeChanged(node, now) }})
}

// Close ends the driver's work, waits until it has drained, and joins all goroutines.
func (l *Loop[M]) Close() {
	_ = l.tell(envelope[M]{fromGroup: func(now clock.Time) {
		l.draining = true
		l.driver.BeginClose(now)
	}})
	<-l.drained
	<-l.actor.Stop()
	l.cancel()
	l.operations.Wait()
}

// A behavior is the loop as its actor sees it.
type behavior[M any] struct{ *Loop[M] }

// Receive lets the driver tell its callers before it tells the nodes. So a holder
// hears of its loss before its entry is dropped.
func (b behavior[M]) Receive(envelopes []envelope[M]) time.Duration {
	now := b.clock.Now()
	b.deliver(envelopes, now)
	b.driver.Tick(now)

	if b.driver.NextDispatch() <= now {
		waited := b.Callers.AwaitCallers(now)
		if waited {
			return 0
		}
		b.driver.Dispatch(now)
	}

	b.notifyIfIdle(now)
	if b.draining && b.driver.Drained(now) {
		b.draining = false
		close(b.drained)
	}
	return min(b.driver.NextDispatch(), b.driver.NextTick(now)).Sub(now)
}

// Finish answers the callers who came too late.
func (b behavior[M]) Finish(unread []envelope[M]) {
	b.deliver(unread, b.clock.Now())
	b.driver.Finish()
	b.notifyIdle()
}

func (b behavior[M]) deliver(envelopes []envelope[M], now clock.Time) {
	for _, e := range envelopes {
		if e.fromGroup != nil {
			e.fromGroup(now)
		} else {
			b.driver.HandleMessage(e.message, now)
		}
	}
}
