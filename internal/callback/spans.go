package callback

import "context"

// A Span is a wait or a hold of whose start the observer has heard. It is the function
// that the hook has returned, or nil.
type Span func(err error)

// LockWaitStarted runs the hook on the caller's goroutine, which must hold no lock.
func (h *Hooks) LockWaitStarted(ctx context.Context, stored string, write bool) (span Span) {
	if h.observer.LockWaitStarted == nil {
		return nil
	}
	name, observed := observedName(stored)
	if observed {
		h.observe(func() { span = h.observer.LockWaitStarted(ctx, name, write) })
	}
	return span
}

// LatchWaitStarted runs the hook on the caller's goroutine, which must hold no lock.
func (h *Hooks) LatchWaitStarted(ctx context.Context, stored string) (span Span) {
	if h.observer.LatchWaitStarted == nil {
		return nil
	}
	name, observed := observedName(stored)
	if observed {
		h.observe(func() { span = h.observer.LatchWaitStarted(ctx, name) })
	}
	return span
}

// LeaseStarted runs the hook on the caller's goroutine, which must hold no lock. It
// returns the parent of the lease's contexts.
func (h *Hooks) LeaseStarted(ctx context.Context, stored string, write bool) (parent context.Context, span Span) {
	name, observed := observedName(stored)
	if observed && h.observer.LeaseStarted != nil {
		h.observe(func() { parent, span = h.observer.LeaseStarted(ctx, name, write) })
	}
	if parent == nil {
		return ctx, span
	}
	return parent, span
}

// End ends a span on the caller's goroutine, which must hold no lock.
func (h *Hooks) End(span Span, err error) {
	if span != nil {
		h.observe(func() { span(err) })
	}
}

// EndLater queues the end of a span, and never waits.
func (h *Hooks) EndLater(span Span, err error) {
	if span != nil {
		_ = h.observations.TryTell(func() { span(err) })
	}
}
