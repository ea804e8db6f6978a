package quorum

import (
	"context"
	"time"
)

// A WindowSize says how many jobs may be in flight: Narrow of them, and up to Wide by not
// counting those that have taken longer than WidenAfter.
type WindowSize struct {
	Narrow     int
	Wide       int
	WidenAfter time.Duration
}

// A Window paces work in the background. Few jobs are in flight while they are quick, so that
// other requests do not wait long behind them, and more when they wait for a distant node.
// It is safe for concurrent use.
type Window struct {
	widenAfter time.Duration
	recent     chan struct{} // each job holds a slot, until it ends or widenAfter has passed
	inFlight   chan struct{} // each job holds a slot, until it ends
}

// NewWindow returns an empty window.
func NewWindow(size WindowSize) *Window {
	return &Window{
		widenAfter: size.WidenAfter,
		recent:     make(chan struct{}, size.Narrow),
		inFlight:   make(chan struct{}, size.Wide),
	}
}

// Enter waits until a job may start. The job calls leave at its end.
func (w *Window) Enter(ctx context.Context) (leave func(), err error) {
	if err := takeSlot(ctx, w.inFlight); err != nil {
		return nil, err
	}
	if err := takeSlot(ctx, w.recent); err != nil {
		<-w.inFlight
		return nil, err
	}
	timer := time.AfterFunc(w.widenAfter, func() { <-w.recent })
	return func() {
		stillRecent := timer.Stop()
		if stillRecent {
			<-w.recent
		}
		<-w.inFlight
	}, nil
}

func takeSlot(ctx context.Context, slots chan<- struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
