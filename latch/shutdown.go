package latch

import (
	"fmt"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/node"
)

// errShuttingDown fails a handle for its waiters only. It goes on keeping the latch
// alive and taking calls, so that the holder of a lock can still report its work.
var errShuttingDown = fmt.Errorf("%w, as its group is shutting down", node.ErrClosed)

func (d *driver) RefuseWaiters(clock.Time) {
	for _, l := range d.latches {
		l.finish(errShuttingDown)
	}
}

// Busy does not count calls that wait for a lost quorum to return, which may take for ever.
func (d *driver) Busy(now clock.Time) bool { return len(d.requests) > 0 && d.noQuorum(now) == nil }
