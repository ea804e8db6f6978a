package latch

import (
	"cmp"
	"context"
	"time"

	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/node"
)

// A request is a call on its way through the driver.
type request struct {
	call scheduler.Call

	edit        register.Edit                        // nil for a read or an arrival
	expectedIDs *register.ExpectedIDs                // those that the edit may name
	join        func(*register.View) (*Latch, error) // makes the handle that the caller gets
	wantsSample bool                                 // of the missing ids

	done <-chan struct{} // of its context, whose methods may be the user's code

	answered chan struct{} // closed once the following are set
	result   scheduler.Result
	joined   *Latch
}

// ask runs a request, and waits for its result.
func (d *driver) ask(ctx context.Context, r *request) error {
	if err := cmp.Or(ctx.Err(), d.group.Admit(ctx)); err != nil {
		return err
	}
	began := d.group.Clock.Now()
	if deadline, ok := ctx.Deadline(); ok {
		r.call.Timeout = time.Until(deadline)
	}
	r.done = ctx.Done()
	r.answered = make(chan struct{})
	if err := d.loop.Send(r); err != nil {
		return err
	}
	select {
	case <-r.answered:
		if r.joined != nil && d.group.ShuttingDown() { // RefuseWaiters may have come before it
			r.joined.finish(errShuttingDown)
		}
		editMayBeLeftOut := r.edit != nil && r.abandoned()
		if !editMayBeLeftOut {
			return r.result.Err
		}
	case <-r.done:
	}
	d.send(withdrawal{request: r})
	return d.group.ContextError(ctx, quorum.Latches, began)
}

func (r *request) answer(result scheduler.Result) {
	r.result = result
	close(r.answered)
}

func (r *request) abandoned() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// ask runs a request of this handle.
func (l *Latch) ask(ctx context.Context, r *request) error {
	if l.closed.Load() {
		return l.wrap(node.ErrClosed)
	}
	r.call.Name = l.handle.Name
	r.call.From = &l.handle
	return l.wrap(l.driver.ask(ctx, r))
}

// change applies an edit, and waits for a lost quorum to return. With a nil edit it reads, and fails fast.
func (l *Latch) change(ctx context.Context, edit register.Edit) (*register.View, error) {
	r := &request{call: scheduler.Call{FailFast: edit == nil}, edit: edit}
	if err := l.ask(ctx, r); err != nil {
		return nil, err
	}
	return r.result.View, nil
}

func (l *Latch) read(ctx context.Context) (*register.View, error) { return l.change(ctx, nil) }
