package link

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A Node is the address of a node actor, and what that actor publishes.
type Node interface {
	// Post queues a request without waiting. Unless it returns an error, the
	// request's Deliver is called exactly once.
	Post(*Request) error
	// Standing is what the node's last exchange showed.
	Standing() *Standing
	// RetiredAt is when another node took this one's place, or clock.Never.
	RetiredAt() clock.Time
	// BusySince is when the exchange under way began, or zero.
	BusySince() clock.Time
	// Zero is what the node's clock showed when ours showed zero, or zero.
	Zero() clock.NodeTime
	// String names the node, without a password.
	String() string
}

// A Standing says what a node may be counted for. It is never modified.
type Standing struct {
	Marker       store.Marker
	Who          store.Incarnation // empty before the first reply
	Reincarnated bool              // this group has seen an earlier incarnation serve
	Down         error             // why the last exchange failed
	Distrust     [uses]error       // why its answers do not count
}

// ErrRetired is the trouble of a node that has been replaced but still runs.
var ErrRetired = errors.New("retired, because other clients list another node in its place; use their list of nodes")

// Trouble returns why n does not serve use, or nil.
func Trouble(n Node, use Use) error {
	standing := n.Standing()
	switch {
	case standing.Down != nil:
		return standing.Down
	case n.RetiredAt() != clock.Never:
		return ErrRetired
	}
	return standing.Distrust[use]
}

// Silent is the trouble of a node that has not answered for so long.
func Silent(d time.Duration) error { return fmt.Errorf("no reply for %v", d.Round(time.Millisecond)) }

// A Request is a command in a node's mailbox: one call, or a batch of lock orders.
type Request struct {
	Call  store.Call
	Locks *store.LockBatch
	// Withdrawn becomes true when the request should no longer be sent. It may be nil.
	Withdrawn *atomic.Bool
	// Deliver runs on the node's actor, so it must not wait for that.
	Deliver func(Answer)
}

// An Answer is a node's reply to a Request, or the reason why there is none.
type Answer struct {
	Node     int
	Standing *Standing // under which the request ran
	Now      clock.NodeTime
	Result   store.Result
	Err      error
	Unsent   bool // with Err: the request has certainly had no effect
}

// ErrAgain answers lock orders that may or may not have run, on a node that
// seems well. They must not be repeated as they are: a second Wait would take
// back a grant that the first had pushed under the same stamp.
var ErrAgain = errors.New("ask again")
