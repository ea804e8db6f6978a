// Package clock tells the time by which leases run out.
package clock

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A Time is a reading of a Clock. Every reading is above zero.
type Time int64

// Never is later than every reading.
const Never Time = math.MaxInt64

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t. From any reading to Never, it is the longest Duration.
func (t Time) Sub(u Time) time.Duration {
	if t == Never {
		return math.MaxInt64
	}
	return time.Duration(t - u)
}

// jitter is how far the wall and monotonic clocks may seem to move against
// each other merely because they are not read at the same instant.
const jitter = 5 * time.Millisecond

// A Clock never runs backward, and counts the time that the machine was
// suspended, which Go's monotonic clock may not. It does so by adding every
// forward leap of the wall clock. A wall clock that is set ahead therefore
// shortens leases, which is safe; one that is set back changes nothing.
type Clock struct {
	start time.Time

	mu     sync.Mutex   // orders the writers of the next two
	lead   atomic.Int64 // of the wall clock over the monotonic one, when last it leapt
	leaped atomic.Int64 // the sum of the forward leaps
}

// New returns a running clock.
func New() *Clock { return &Clock{start: time.Now()} }

// Now reads the clock.
func (c *Clock) Now() Time { return c.at(time.Now()) }

// Leaped returns how much of the clock's reading comes from leaps.
func (c *Clock) Leaped() time.Duration { return time.Duration(c.leaped.Load()) }

// Wall converts t for use with package time.
func (c *Clock) Wall(t Time) time.Time {
	now := time.Now()
	return now.Add(t.Sub(c.at(now)))
}

func (c *Clock) at(now time.Time) Time {
	return c.read(now.Sub(c.start), time.Duration(now.UnixNano()-c.start.UnixNano()))
}

func (c *Clock) read(monotonic, wall time.Duration) Time {
	if lead := wall - monotonic; (lead - time.Duration(c.lead.Load())).Abs() > jitter {
		c.mu.Lock()
		c.leaped.Add(max(0, int64(lead)-c.lead.Load()))
		c.lead.Store(int64(lead)) // last, so that whoever skips this block sees the leap
		c.mu.Unlock()
	}
	return Time(1 + int64(monotonic) + c.leaped.Load())
}
