package rwlock

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/node"
)

var (
	errOtherValue = fmt.Errorf("%w: the lease has published another value; unlock it, and lock again", node.ErrConfig)
	errNotStored  = errors.New("no majority has stored the value")
)

// Publish attaches a value of up to 16 KiB to a write lease, for anybody to read with
// [RWLock.Published] or [RWLock.Watch] while the lease lasts and writes. A lease has
// only one value. Its grant then goes to no other caller of the group, and does not linger.
//
// It draws the lease's token, and waits out a lost quorum for as long as ctx and the
// lease last. If ctx ends first, the value may still be published.
func (l *Lease) Publish(ctx context.Context, value string) error {
	if err := errs.CheckText("value", value); err != nil {
		return err
	}
	g := l.state.driver.group
	name := l.state.request.Name
	began := g.Clock.Now()
	token, err := l.Token(ctx)
	if err != nil {
		return err
	}
	p := l.startPublisher(queue.Value{Token: token, Text: value})
	if p.value.Text != value {
		return wrap(name, errOtherValue)
	}
	select {
	case <-p.stored:
		if p.err != nil {
			return wrap(name, p.err)
		}
		return l.Err()
	case <-l.Done():
		return l.Err()
	case <-ctx.Done():
		return wrap(name, g.ContextError(ctx, quorum.Locks, began))
	}
}

// A publisher keeps a lease's value on the nodes, until the lease ends.
type publisher struct {
	lease *Lease
	value queue.Value // without its key

	stored chan struct{} // closed once a majority has the value, or err says why none will
	err    error
}

// startPublisher returns the lease's publisher, which is new if it had none.
func (l *Lease) startPublisher(value queue.Value) *publisher {
	p := &publisher{lease: l, value: value, stored: make(chan struct{})}
	if l.state.publisher.CompareAndSwap(nil, p) {
		l.state.driver.send(publish{publisher: p})
	}
	return l.state.publisher.Load()
}

// runPublisher runs on the loop.
func (d *driver) runPublisher(p *publisher, now clock.Time) {
	key, holds := d.core.KeepToItself(&p.lease.state.request, now)
	if !holds {
		return
	}
	value := p.value
	value.Key = key
	d.loop.Go(func(ctx context.Context) message {
		p.run(ctx, queue.Publish(p.lease.state.request.Name, value))
		return nil
	})
}

func (p *publisher) run(ctx context.Context, call script.TypedCall[bool]) {
	ctx = context.WithValue(ctx, quorum.LeaseKey{}, p.lease) // so that it goes on during a Shutdown
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(p.lease.Context(), stop)()
	g := p.lease.state.driver.group
	request := p.lease.state.request.Spec

	err := quorum.Retry(ctx, func() error { return storeValue(ctx, g, call) })
	if ctx.Err() != nil || errors.Is(err, errs.ErrClosed) {
		return // the end of the lease answers the callers
	}
	p.err = err
	close(p.stored)
	if err != nil {
		return
	}

	// Rule: value/watchers-are-woken
	_ = quorum.Retry(ctx, func() error { return wakeWatchers(ctx, g, request.Name) })

	// A node that has lost the value, or lacked the grant, gets it here.
	for clock.Sleep(ctx, request.TTL/3) == nil {
		// Rule: value/is-stored-again
		_ = storeValue(ctx, g, call)
	}
}

func storeValue(ctx context.Context, g *quorum.Group, call script.TypedCall[bool]) error {
	isStored := func(stored bool) bool { return stored }
	onMajority := func(q quorum.Quorum[bool]) bool { return q.Agreeing(isStored) != nil }
	fanOut := quorum.FanOut[bool]{Call: call, Grace: quorum.Timeout}
	q, err := quorum.AskMajority(ctx, g, quorum.Locks, fanOut, onMajority)
	if err == nil && !onMajority(q) {
		return errNotStored
	}
	return err
}
