package coordinator

import (
	"context"

	"github.com/quorate/quorate/internal/clock"
)

// RefuseWaiters is part of quorum.Coordinator.
func (l *Loop[M]) RefuseWaiters() { _ = l.tell(envelope[M]{fromGroup: l.driver.RefuseWaiters}) }

// AwaitIdle is part of quorum.Coordinator.
func (l *Loop[M]) AwaitIdle(ctx context.Context) error {
	idle := make(chan struct{})
	asked := make(chan struct{})
	ask := func(now clock.Time) {
		l.awaitingIdle = append(l.awaitingIdle, idle)
		l.notifyIfIdle(now)
		close(asked)
	}
	if err := l.tell(envelope[M]{fromGroup: ask}); err != nil {
		return nil // it has been closed
	}
	<-asked // even if ctx has ended, which is no error for a driver that is idle
	select {
	case <-idle:
	case <-ctx.Done():
	}
	select {
	case <-idle:
		return nil
	default:
		return ctx.Err()
	}
}

func (l *Loop[M]) notifyIfIdle(now clock.Time) {
	if len(l.awaitingIdle) > 0 && !l.driver.Busy(now) {
		l.notifyIdle()
	}
}

func (l *Loop[M]) notifyIdle() {
	for _, idle := range l.awaitingIdle {
		close(idle)
	}
	l.awaitingIdle = nil
}
