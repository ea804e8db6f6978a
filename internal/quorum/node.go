package quorum

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// Timeout is how long a node may take to answer before it is taken to be unavailable.
const Timeout = 1500 * time.Millisecond

// A Node is the address of a node actor, and what that actor publishes.
type Node interface {
	// Post queues a request without waiting. Unless it returns an error, the
	// request's Deliver is called exactly once.
	Post(*Request) error
	// State is what the group knows of the node at present.
	State() *NodeState
	// BusySince is when the pipeline in flight was sent, or zero.
	BusySince() clock.Time
	// Subscribed reports whether the group gets the node's pushes. NodeChanged follows a change.
	Subscribed() bool
	// ClockOffset is how far the node's clock is ahead of ours. It is zero until that is known.
	ClockOffset() clock.NodeTime
	// NoReply is the function of that name, with what the node knows of its connection.
	NoReply(time.Duration) error
	// String names the node, without a password.
	String() string
}

// A NodeState is what the membership has made of a node. It is never modified.
type NodeState struct {
	Marker      script.Marker
	Incarnation script.Incarnation // empty before the first reply
	Down        error              // why the last batch failed
	Full        bool               // it is over maxmemory, and takes nothing new

	// Quarantine says, for each primitive, why the node may have forgotten something
	// that still matters.
	Quarantine [Primitives]error

	Excluded   error      // why it is none of the namespace's nodes
	ExcludedAt clock.Time // since when, or clock.Never
	Foreign    bool       // its data belongs to another list of nodes, so it gets nothing but probes

	SharedPrimary error // a warning that it is on one primary of a Cluster with another node
}

// ErrRetired excludes a node that has been replaced but still runs.
var ErrRetired = errors.New("retired, because other clients list another node in its place; use their list of nodes")

// Unavailable returns why a request for p is not likely to get a reply that counts, or nil.
func (s *NodeState) Unavailable(p Primitive) error {
	switch {
	case s.Down != nil:
		return s.Down
	case s.Full && s.Excluded == nil:
		return script.ErrFull
	}
	return Vote{State: s}.Counts(p, s)
}

// OutOfService returns why the node is unavailable for some primitive, or nil.
func (s *NodeState) OutOfService() error { return cmp.Or(s.Unavailable(Locks), s.Unavailable(Latches)) }

// NoReply returns the error for a node that has not answered for so long.
func NoReply(d time.Duration) error { return fmt.Errorf("no reply for %v", d.Round(time.Millisecond)) }

// A Request is a call in a node's mailbox.
type Request struct {
	Call script.Call
	// Priority is for a call that leases depend on. It goes out with the very next batch,
	// whatever else waits, and is never repeated: see ErrAgain. Its sender has one in
	// flight at most.
	Priority bool
	// Probe says that the membership wants to hear of the reply, whatever it shows.
	Probe bool
	// Withdrawn becomes true when the request should no longer be sent. It may be nil.
	Withdrawn *atomic.Bool
	// Deliver runs on the node's actor, so it must not wait for that.
	Deliver func(Response)
}

// A Response is a node's reply to a Request, or the reason why there is none.
type Response struct {
	Node int
	Vote
	Now      clock.NodeTime
	Result   script.Result
	Err      error
	NoEffect bool // with Err: the request has certainly had no effect
}

// ErrAgain answers a priority request that may or may not have run, on a node that
// seems well. Lock commands must not be repeated as they are: a second WAIT would take
// back a grant that the first had pushed, and the group could not tell them apart.
var ErrAgain = errors.New("ask again")
