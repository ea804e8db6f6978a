package latch

import (
	"context"
	"errors"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

// An errand is a goroutine that runs the register protocol for some calls.
type errand struct {
	watch  *watch
	calls  []*call
	wanted int // by so many; at zero it is cancelled
	cancel context.CancelFunc
	err    error
}

func (e *errand) carried() []*call {
	if e == nil {
		return nil
	}
	return e.calls
}

func (c *coordinator) start(e *errand, run func(context.Context) message) *errand {
	var ctx context.Context
	ctx, e.cancel = context.WithCancel(c.life)
	for _, m := range e.calls {
		m.errand = e
	}
	e.wanted += len(e.calls)
	c.running++
	c.errands.Go(func() { c.send(run(ctx)) })
	return e
}

// recall takes an errand back. If it has failed, recall returns the calls to try again,
// and answers the others.
func (c *coordinator) recall(e *errand, now clock.Time) (again []*call) {
	w := e.watch
	e.cancel()
	c.running--
	c.crowd.Answered(len(e.calls))
	c.wake(w)
	for _, m := range e.calls {
		m.errand = nil
		if e.err == nil {
			continue
		}
		if m.patient && (errors.Is(e.err, node.ErrNoQuorum) || errors.Is(e.err, context.Canceled)) && !quorum.Permanent(e.err) {
			m.checked, again = false, append(again, m)
		} else if m.ctx.Err() == nil {
			m.reply <- result{err: e.err}
		}
	}
	if e.err != nil && e.wanted > 0 {
		w.pause(now)
	}
	return again
}
