package node

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/actor"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/mailbox"
)

const (
	// maxBacklog bounds the mailbox, and again the requests taken from it but
	// not yet sent. Further ones fail, so a hung node costs fixed memory.
	maxBacklog = 4096
	// maxHiccups is how many batches in a row may be repeated without a pause.
	maxHiccups = 8

	firstRetry, longestRetry = 5 * time.Millisecond, 200 * time.Millisecond
)

var errBehind = errors.New("too far behind with its requests")

// A node is the actor that owns one Redis node. Whatever it finds in its
// mailbox goes out as one script call, and one call is under way at a time.
type node struct {
	group *Group
	index int
	conn  connection
	actor *actor.Actor[*link.Request]

	// Only the actor touches these.
	sender     *store.Sender
	batch      store.Batch
	locks      *link.Request // goes before the backlog, since leases depend on it
	backlog    []*link.Request
	crowd      link.Crowd
	hiccups    int
	unproven   bool // it refused writes, and has since taken only lock orders
	retries    backoff.BackOff
	retryAt    clock.Time
	offset     clock.Offset
	firstKnown store.Incarnation // the first that may have held data; any other is Reincarnated
	logged     health

	// The actor writes these, and anybody reads them.
	standing  atomic.Pointer[link.Standing]
	busySince atomic.Int64
	zero      atomic.Int64
	retiredAt atomic.Int64 // by any node's actor, under the group's mutex
}

// Post, and the methods down to Zero, make a node a link.Node.
func (n *node) Post(request *link.Request) error {
	switch err := n.actor.TryTell(request); {
	case err == nil:
		return nil
	case errors.Is(err, mailbox.ErrFull):
		return errBehind
	}
	return ErrClosed
}

func (n *node) Standing() *link.Standing { return n.standing.Load() }
func (n *node) RetiredAt() clock.Time    { return clock.Time(n.retiredAt.Load()) }
func (n *node) BusySince() clock.Time    { return clock.Time(n.busySince.Load()) }
func (n *node) String() string           { return n.conn.name }

// Zero leaves out the leaps of our clock since the node's last reply. A wall clock
// that was set ahead would otherwise yield tickets from the future, which starve.
func (n *node) Zero() clock.NodeTime {
	if zero := clock.NodeTime(n.zero.Load()); zero != 0 {
		return zero.Add(-n.group.link.Clock.Leaped())
	}
	return 0
}

// Receive makes at most one exchange with the node.
func (n *node) Receive(requests []*link.Request) time.Duration {
	for _, request := range requests {
		switch {
		case request.Locks != nil:
			n.locks = request
		case len(n.backlog) < maxBacklog:
			n.crowd.Returned()
			n.backlog = append(n.backlog, request)
		default:
			n.refuse(request, errBehind)
		}
	}
	if n.pause() <= 0 && !n.gathering() {
		n.exchange()
	}
	return n.pause()
}

// gathering reports whether more calls may be about to come. Lock orders have
// been gathered by their coordinator, and do not wait.
func (n *node) gathering() bool {
	return n.locks == nil && len(n.backlog) > 0 && n.crowd.Yield(n.group.link.Clock.Now())
}

// pause returns the time until the next exchange. A node that is down is tried
// again even without work, so that its return is noticed.
func (n *node) pause() time.Duration {
	switch {
	case n.group.life.Err() != nil:
		return actor.Idle
	case n.Standing().Down != nil:
		return n.retryAt.Sub(n.group.link.Clock.Now())
	case n.locks == nil && len(n.backlog) == 0:
		return actor.Idle
	}
	return 0
}

// Finish fails what is left.
func (n *node) Finish(unread []*link.Request) {
	n.backlog = append(n.backlog, unread...)
	n.refuseAll(ErrClosed)
}

func (n *node) exchange() {
	// An unreachable node gets only an empty batch, or each attempt would leave
	// more requests that may have landed and must be undone. One that refuses
	// writes gets real ones, as it may still take a release.
	var locks *link.Request
	var calls []*link.Request
	wasDown := n.Standing().Down
	probing := wasDown != nil && (n.unproven || !errors.Is(wasDown, store.ErrRefused))
	if !probing {
		locks, calls = n.take()
	}
	reply, err := n.run(locks, calls)
	if n.group.life.Err() != nil {
		err = ErrClosed
	}
	hiccup, down := n.assess(err, wasDown, locks != nil)
	standing := n.publish(reply, down)
	if standing.Down != nil && down == nil { // the marker rules the node out
		hiccup, err = false, standing.Down
	}

	answer := link.Answer{Node: n.index, Standing: standing, Now: reply.Now, Err: err, Unsent: errors.Is(err, store.ErrRefused)}
	if hiccup {
		answer.Err = link.ErrAgain
		n.backlog, calls = append(calls, n.backlog...), nil
	}
	if locks != nil {
		locks.Deliver(answer)
	}
	n.crowd.Answered(len(calls))
	for i, request := range calls {
		if err == nil {
			answer.Result = reply.Results[i]
		}
		request.Deliver(answer)
	}
	if err == nil && !probing {
		n.retries.Reset()
	} else if err != nil && !hiccup {
		n.backOff(err)
	}
}

// assess says what the result of an exchange means: whether to repeat it at once,
// and why the node is down, if it is.
func (n *node) assess(err, wasDown error, hadLocks bool) (hiccup bool, down error) {
	n.hiccups++
	if err == nil {
		n.hiccups = 0
	}
	hiccup = n.hiccups <= maxHiccups && isHiccup(err, wasDown == nil && n.hiccups == 1)
	// A full node takes a batch that has a release, so only an empty one shows that it is well.
	n.unproven = err == nil && hadLocks && errors.Is(wasDown, store.ErrRefused)
	if hiccup || n.unproven {
		return hiccup, wasDown
	}
	return false, err
}

// backOff fails what waits for a node that is down, and says when to try it again.
func (n *node) backOff(err error) {
	n.retryAt = n.group.link.Clock.Now().Add(n.retries.NextBackOff())
	n.refuseAll(err)
	if cluster, ok := n.conn.UniversalClient.(*redis.ClusterClient); ok {
		cluster.ReloadState(n.group.life) // by itself it would dial a dead primary for a minute
	}
}

// isHiccup reports whether a batch is worth repeating at once. The first broken
// connection may merely have been closed while it was idle.
func isHiccup(err error, first bool) bool {
	if err == nil {
		return false
	}
	if errors.Is(err, store.ErrMarkerChanged) || errors.Is(err, store.ErrLate) {
		return true
	}
	return first && !timedOut(err) && !errors.Is(err, store.ErrRefused) && !errors.Is(err, ErrClosed) && !quorum.Permanent(err)
}

func timedOut(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout()
}

// take removes the next batch from the backlog, and drops what nobody wants any more.
func (n *node) take() (locks *link.Request, calls []*link.Request) {
	locks, n.locks = n.locks, nil
	weight, taken := 0, 0
	for _, request := range n.backlog {
		if request.Withdrawn != nil && request.Withdrawn.Load() {
			n.refuse(request, context.Canceled)
		} else if weight += request.Call.Weight; weight <= store.MaxWeight || calls == nil {
			calls = append(calls, request)
		} else {
			break
		}
		taken++
	}
	rest := copy(n.backlog, n.backlog[taken:])
	clear(n.backlog[rest:])
	n.backlog = n.backlog[:rest]
	return locks, calls
}

func (n *node) run(locks *link.Request, calls []*link.Request) (store.Reply, error) {
	b := &n.batch
	b.Believed, b.Seq, b.Locks, b.Calls = n.Standing().Marker, b.Seq+1, nil, b.Calls[:0]
	b.Memory = max(b.Believed.Lease, n.group.leastMemory)
	if locks != nil {
		b.Locks = locks.Locks
	}
	for _, request := range calls {
		b.Calls = append(b.Calls, request.Call)
	}
	defer clear(b.Calls)

	ctx := context.Background()
	if n.conn.borrowed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(n.group.life, link.Patience)
		defer cancel()
	}
	sent := n.group.link.Clock.Now()
	n.busySince.Store(int64(sent))
	reply, err := n.sender.Run(ctx, n.conn, b)
	n.busySince.Store(0)
	if reply.Now != 0 {
		n.offset = n.offset.Refine(sent, n.group.link.Clock.Now(), reply.Now)
		n.zero.Store(int64(n.offset.Zero.Add(n.group.link.Clock.Leaped())))
	}
	return reply, err
}

func (n *node) refuse(request *link.Request, err error) {
	request.Deliver(link.Answer{Node: n.index, Standing: n.Standing(), Err: err, Unsent: true})
}

func (n *node) refuseAll(err error) {
	if n.locks != nil {
		n.refuse(n.locks, err)
	}
	for _, request := range n.backlog {
		n.refuse(request, err)
	}
	n.locks, n.backlog = nil, nil
}
