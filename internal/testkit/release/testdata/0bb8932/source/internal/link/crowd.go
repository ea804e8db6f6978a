package link

import (
	"runtime"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
)

const (
	maxIdleYields = 32 // in a row, with nobody coming back
	maxYieldTime  = 300 * time.Microsecond
)

// A Crowd is the callers whom an actor has answered since it last sent to the
// nodes. Many come straight back with their next request. Sending before they
// have would split them into two batches, each waiting out the other's round trip.
type Crowd struct {
	size, out, idleYields int
	since                 clock.Time
}

// Answered notes that n callers have been woken.
func (c *Crowd) Answered(n int) { c.size, c.out = c.size+n, c.out+n }

// Returned notes a request from a caller.
func (c *Crowd) Returned() { c.out, c.idleYields = max(0, c.out-1), 0 }

// Yield lets the crowd run if some of it is still out, and reports whether it did.
// If so, the actor drains its mailbox again before it sends. There is no timer.
func (c *Crowd) Yield(now clock.Time) bool {
	if c.since == 0 {
		c.since = now
	}
	// Three or more get one last yield, for the goroutines that they may have started.
	back := c.out == 0 && (c.size < 3 || c.idleYields > 0)
	if back || c.idleYields == maxIdleYields || now.Sub(c.since) > maxYieldTime {
		*c = Crowd{}
		return false
	}
	c.idleYields++
	runtime.Gosched()
	return true
}
