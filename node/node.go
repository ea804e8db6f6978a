package node

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/coalesce"
	"github.com/quorate/quorate/internal/primitives"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/transport"
	"github.com/quorate/quorate/mailbox"
)

const (
	// maxBacklog bounds the mailbox, and again the requests taken from it but
	// not yet sent. Further ones fail, so a hung node costs fixed memory.
	maxBacklog = 4096

	minBackOff = 5 * time.Millisecond
	maxBackOff = 200 * time.Millisecond
)

var errBacklogFull = errors.New("too far behind with its requests")

// A nodeActor is the actor that owns one Redis node. What it finds in its mailbox
// goes out as a pipeline of batches, and one pipeline is in flight at a time.
type nodeActor struct {
	group      *Group
	index      int
	clock      *clock.Clock
	conn       transport.Conn
	keyspace   script.Keyspace
	subscriber *subscriber
	actor      *actor.Actor[*quorum.Request]

	substituteReplid string // as in a script.Batch

	// Only the actor touches these.
	priority  []*quorum.Request // not yet sent
	backlog   []*quorum.Request // the others that are not yet sent
	coalescer coalesce.Coalescer
	sender    *script.Sender
	depth     int      // how many batches the next pipeline may have
	pipeline  pipeline // reused, as is outgoing
	outgoing  []script.Batch
	seq       uint64 // of the last batch
	failures  int    // how many batches in a row have failed
	backOff   backoff.BackOff
	retryAt   clock.Time // when to try again a node that is down, or that refuses priority requests
	offset    clock.Offset

	// The actor writes these, and anybody reads them.
	busySince   atomic.Int64
	clockOffset atomic.Int64
}

func startNodeActor(g *Group, index int, conn transport.Conn, keyspace script.Keyspace, identity string) *nodeActor {
	n := &nodeActor{
		group:    g,
		index:    index,
		clock:    g.inner.Clock,
		conn:     conn,
		keyspace: keyspace,
		sender:   script.NewSender(primitives.Script(), keyspace, g.inner.ID, identity),
		depth:    minDepth,
		backOff:  clock.NewBackOff(minBackOff, maxBackOff),
	}
	if g.assumeNoRollback {
		n.substituteReplid = script.NewSubstituteReplid()
	}
	n.subscriber = newSubscriber(n)
	n.actor = actor.Start(n, maxBacklog)
	return n
}

// Post, and the methods down to Zero, make a node a quorum.Node.
func (n *nodeActor) Post(request *quorum.Request) error {
	err := n.actor.TryTell(request)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, mailbox.ErrFull):
		return errBacklogFull
	}
	return ErrClosed
}

func (n *nodeActor) State() *quorum.NodeState { return n.group.membership.State(n.index) }
func (n *nodeActor) BusySince() clock.Time    { return clock.Time(n.busySince.Load()) }
func (n *nodeActor) Subscribed() bool         { return n.subscriber.isSubscribed.Load() }
func (n *nodeActor) String() string           { return n.conn.String() }

func (n *nodeActor) NoReply(d time.Duration) error {
	err := quorum.NoReply(d)
	if n.conn.AwaitsHandshake() {
		err = fmt.Errorf("%w to the TLS handshake; check that the port uses TLS", err)
	}
	return n.atPrimary(err)
}

// atPrimary adds the server that err has come from, where the node's name does not say that.
func (n *nodeActor) atPrimary(err error) error {
	if err == nil || errors.Is(err, ErrClosed) {
		return err
	}
	primary := n.conn.Primary()
	if primary == "" {
		return err
	}
	return fmt.Errorf("primary %s: %w", primary, err)
}

// ClockOffset leaves out the jumps of our clock since the node's last reply. A wall clock
// that was set ahead would otherwise yield tickets from the future, which starve.
func (n *nodeActor) ClockOffset() clock.NodeTime {
	clockOffset := clock.NodeTime(n.clockOffset.Load())
	if clockOffset == 0 {
		return 0
	}
	return clockOffset.Add(-n.clock.Jumped())
}

// Receive sends at most one pipeline.
func (n *nodeActor) Receive(requests []*quorum.Request) time.Duration {
	for _, request := range requests {
		n.enqueue(request)
	}
	wait := n.untilNextBatch()
	if wait > 0 {
		return wait
	}
	// More requests may be about to come. Priority ones do not wait for them: their
	// coordinator has coalesced them already.
	mayCoalesce := len(n.priority) == 0 && len(n.backlog) > 0
	if mayCoalesce {
		waited := n.coalescer.AwaitCallers(n.clock.Now())
		if waited {
			return 0
		}
	}
	n.runPipeline()
	return n.untilNextBatch()
}

func (n *nodeActor) enqueue(request *quorum.Request) {
	switch {
	case request.Priority:
		n.priority = append(n.priority, request)
	case len(n.backlog) < maxBacklog:
		n.coalescer.Returned()
		n.backlog = append(n.backlog, request)
	default:
		n.failUnsent(request, errBacklogFull)
	}
}

// untilNextBatch returns the time until a batch is due. A node that is down or full is
// tried again even without work, so that its recovery is noticed.
func (n *nodeActor) untilNextBatch() time.Duration {
	state := n.State()
	hasPriority := len(n.priority) > 0
	switch {
	case n.group.lifetime.Err() != nil:
		return actor.Idle
	case state.Down != nil:
		return n.retryAt.Sub(n.clock.Now())
	case len(n.backlog) > 0:
		return 0
	case hasPriority && !refusesPriority(state):
		return 0
	case hasPriority || state.Full:
		return n.retryAt.Sub(n.clock.Now())
	}
	return actor.Idle
}

// refusesPriority reports whether priority requests are likely to be refused. Their
// coordinator then asks again, so they are taken only at intervals.
func refusesPriority(state *quorum.NodeState) bool { return state.Full || state.Foreign }

// Finish fails what is left.
func (n *nodeActor) Finish(unread []*quorum.Request) {
	n.backlog = append(n.backlog, unread...)
	n.failAllUnsent(ErrClosed)
}

func (n *nodeActor) failUnsent(request *quorum.Request, err error) {
	request.Deliver(quorum.Response{Node: n.index, Vote: quorum.Vote{State: n.State()}, Err: err, NoEffect: true})
}

func (n *nodeActor) failAllUnsent(err error) {
	for _, request := range slices.Concat(n.priority, n.backlog) {
		n.failUnsent(request, err)
	}
	n.priority = nil
	n.backlog = nil
}
