package rwlock

import (
	"context"

	"github.com/quorate/quorate/internal/quorum"
)

// FromContext returns the innermost lease from whose context ctx is derived. The
// context that Do and RDo pass to their function is such a one.
func FromContext(ctx context.Context) (*Lease, bool) {
	l, ok := ctx.Value(quorum.LeaseKey{}).(*Lease)
	return l, ok
}

// A leaseContext adds a lease to the caller's context, and shields that context
// from the lease's end. A child that is cancelled asks its parent again what it
// asked when it was made: Done, and one Value. That happens on the loop and
// under the state's mutex, where no user code may run, so both answers are kept.
type leaseContext struct {
	context.Context //nolint:containedctx // the parent
	lease           *Lease
	done            <-chan struct{}

	recording bool // while the child is being made
	key       any
	value     any
}

// newContext returns a child of parent that carries l.
func newContext(parent context.Context, l *Lease) (context.Context, context.CancelCauseFunc) {
	c := &leaseContext{Context: parent, lease: l, done: parent.Done(), recording: true}
	child, cancel := context.WithCancelCause(c)
	c.recording = false
	return child, cancel
}

func (c *leaseContext) Done() <-chan struct{} { return c.done }

func (c *leaseContext) Value(key any) any {
	switch {
	case key == quorum.LeaseKey{}:
		return c.lease
	case c.key != nil && key == c.key:
		return c.value
	}
	value := c.Context.Value(key)
	isFirstQuestion := c.key == nil && c.done != nil
	if isFirstQuestion && c.recording {
		c.key = key
		c.value = value
	}
	return value
}
