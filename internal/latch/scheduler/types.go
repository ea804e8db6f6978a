package scheduler

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
)

// Conditions are what the scheduler needs to know of the world at an event.
type Conditions struct {
	Now         clock.Time
	NodeTime    clock.NodeTime // the median of the nodes' clocks
	ClockSynced bool           // otherwise NodeTime may be far off, as after a suspend
	Nodes       []*quorum.NodeState
	Jitter      float64 // random, from 0 up to 1
}

// A Handle is a user's handle on one round. Its exported fields never change.
type Handle struct {
	Name          string
	record.Header // as it was when the handle was made

	index  int // in its watch's handles, while it runs
	opened bool
}

// A Call is something that a caller waits for: an arrival, or else a read or an edit.
type Call struct {
	Name     string
	From     *Handle // or nil
	Arrival  *Arrival
	Creates  bool // its edit makes the latch if there is none
	FailFast bool // it does not wait for a lost quorum to return
	// Timeout is how long its caller will wait, or zero if that is not known.
	Timeout time.Duration

	submittedAt clock.Time
	operation   *Operation // while it is in flight
	seenRunning bool       // a read since it was made has shown its round running
	withdrawn   bool
}

// An Arrival is one Arrive, or one CountDown and its repeats. A count-down gets its
// element, a bundle, when it is first sent. Only the scheduler touches that.
type Arrival struct{ Element record.Element }

// Output is what events have led to.
type Output struct {
	Updates []Update // go first, so that Done is closed when the last count-down returns
	Answers []Answer
	Cancels []*Operation // each is still to be reported as completed
	Arrives []*Arrive
	Changes []*Change
	Polls   []*Poll

	Unwatches []string // latches about which the nodes need no longer notify the group
}

// Reset empties o, and keeps its room.
func (o *Output) Reset() {
	o.Updates = emptied(o.Updates)
	o.Answers = emptied(o.Answers)
	o.Cancels = emptied(o.Cancels)
	o.Arrives = emptied(o.Arrives)
	o.Changes = emptied(o.Changes)
	o.Polls = emptied(o.Polls)
	o.Unwatches = emptied(o.Unwatches)
}

func emptied[T any](list []T) []T { return slices.Delete(list, 0, len(list)) }

// An Update tells a handle how its round stands.
type Update struct {
	Handle  *Handle
	Outcome record.Outcome
	Left    int            // how many arrivals are to come, at most
	Reason  string         // of an Abort
	Err     error          // no outcome can ever be learned
	View    *register.View // from which it follows, if it comes from a read
}

// Final reports whether this is the handle's last update.
func (u *Update) Final() bool { return u.Outcome != record.Running || u.Err != nil }

// An Answer ends a call.
type Answer struct {
	Call *Call
	Result
}

// A Result is what a caller gets.
type Result struct {
	// View is shared by the calls of one Change. An arrival has one if a read has found its round over.
	View    *register.View
	Missing []string // a few ids, if some call of the Change has asked for them

	Counted   bool // the arrival is stored, and at most Left are to come
	Left      int
	UnknownID bool

	Err error
}

// An Operation is one use of the register, for all the calls that have gathered.
type Operation struct {
	Name  string
	Calls []*Call

	watch     *watch
	wantedBy  int // at zero it is cancelled
	cancelled bool
}

// An Arrive is the operation that adds elements to a round. Its result goes to Arrived.
type Arrive struct {
	Operation
	Header   *record.Header
	Elements []record.Element
}

// A Change is the operation that reads the latch, and applies its calls' edits in
// order. Its result goes to Changed.
type Change struct {
	Operation
	Creates bool           // the latch probably does not exist yet
	Known   *record.Header // an earlier header, or nil

	startedAt clock.Time
}

// A Poll asks each node which latches have changed. Its result goes to Polled.
type Poll struct {
	Since []clock.NodeTime // by node
	Names []string         // those to ask about; nil asks for all
	Limit int              // of each node's list, without Names
}
