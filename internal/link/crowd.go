package link

import (
	"runtime"
	"time"

	"github.com/quorate/quorate/internal/clock"
)

const (
	leastCrowd   = 3
	maxYields    = 8
	maxYieldTime = 300 * time.Microsecond
)

// A Crowd is the callers whom a coordinator has answered since it last sent to
// the nodes. Many come straight back with their next request. Sending before they
// have would split them into two batches, each waiting out the other's round trip.
type Crowd struct {
	answered, returned, yields int
	since                      clock.Time
}

// Answered notes that n callers have been woken.
func (c *Crowd) Answered(n int) { c.answered += n }

// Returned notes a request from a caller.
func (c *Crowd) Returned() { c.returned++ }

// Yield lets the crowd run if some of it is still out, and reports whether it did.
// If so, the coordinator drains its mailbox again before it sends. There is no
// timer, and a lone caller never waits.
func (c *Crowd) Yield(now clock.Time) bool {
	if c.yields == 0 {
		c.since = now
	}
	if c.answered < leastCrowd || c.returned >= c.answered || c.yields == maxYields || now.Sub(c.since) > maxYieldTime {
		*c = Crowd{}
		return false
	}
	c.yields++
	runtime.Gosched()
	return true
}
