// Package node connects to a set of independent Redis nodes. The [Group] that
// [Connect] returns is what packages latch and rwlock work on.
//
// A group keeps two connections to each node, however many locks and latches it
// serves. It goes on working while any minority of its nodes is down, and brings
// a node that has lost data back into service by itself.
package node

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/actor"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

var (
	// ErrNoQuorum means that too few nodes answer, or can be trusted. The
	// error's text gives each node's cause.
	ErrNoQuorum = quorum.ErrNoQuorum
	// ErrClosed means that the group, or a latch's handle, has been closed.
	ErrClosed = quorum.ErrClosed
	// ErrConfig means that trying again will not help: a setting, an argument, a
	// password or a permission is wrong. The error's text says what to change.
	ErrConfig = quorum.ErrConfig
)

// parting is how long Close waits for slower nodes to take what is queued for them.
const parting = 100 * time.Millisecond

type carrier = link.Carrier

// A Group is a connection to the nodes of one namespace. A program needs only
// one, and it is safe for concurrent use.
type Group struct {
	carrier
	link        *link.Group
	nodes       []*node
	namespace   store.Namespace
	leastMemory time.Duration // stands in for the namespace's lease on a node that has none

	life       context.Context //nolint:containedctx // the group's own, which ends in Close
	end        context.CancelFunc
	stopUpkeep context.CancelFunc
	stirred    chan struct{} // some node's standing has changed

	mu                         sync.Mutex // orders the nodes' changes of standing
	upkeep, listeners, sockets sync.WaitGroup
	closing                    sync.Once
}

// Connect returns a group once a majority of the nodes has answered. The context
// bounds only the connecting.
//
// When all nodes are up, a new namespace is ready at once. If one is down at the
// first start, there is no quorum for one lease: calls that wait ride that out, and
// the others return [ErrNoQuorum].
func Connect(ctx context.Context, cfg Config) (*Group, error) {
	if err := cmp.Or(cfg.complete(), ctx.Err()); err != nil {
		return nil, err
	}
	g := &Group{namespace: store.Namespace(cfg.Namespace), leastMemory: cmp.Or(cfg.Lease, link.Patience), stirred: make(chan struct{}, 1)}
	g.link = &link.Group{ID: store.GroupID(rand.Uint64()), Clock: clock.New(), Logger: cfg.Logger, Observer: link.Observer(cfg.Observer)}
	g.carrier = link.Carry(g.link)
	g.life, g.end = context.WithCancel(context.Background())
	conns, err := connections(g.life, &cfg, &g.sockets)
	if err != nil {
		g.end()
		return nil, err
	}
	for i, conn := range conns {
		n := &node{group: g, index: i, conn: conn, sender: store.NewSender(g.namespace, g.link.ID, cfg.Identity), retries: link.NewBackOff(firstRetry, longestRetry)}
		n.standing.Store(&link.Standing{Distrust: [2]error{errUnscheduled, errUnscheduled}})
		n.retiredAt.Store(int64(clock.Never))
		n.actor = actor.Start(n, maxBacklog)
		g.nodes, g.link.Nodes = append(g.nodes, n), append(g.link.Nodes, n)
	}

	k := newKeeper(g, cmp.Or(cfg.Lease, defaultLease))
	if err := k.join(ctx, cfg.Lease); err != nil {
		g.disconnect()
		return nil, err
	}
	var upkeep context.Context
	upkeep, g.stopUpkeep = context.WithCancel(g.life)
	g.upkeep.Go(func() { k.watch(upkeep) })
	g.upkeep.Go(func() { k.sweep(upkeep) })
	return g, nil
}

// Lease returns the group's lease: Config.Lease, or else the namespace's.
func (g *Group) Lease() time.Duration { return g.link.Lease }

// Close ends the group's leases and releases them, fails its waiters with
// [ErrClosed], and closes its connections. It returns at once if a majority
// answers, and otherwise within about a second. A second Close does nothing.
func (g *Group) Close() error {
	g.closing.Do(func() {
		g.stopUpkeep()
		g.link.CloseCoordinators()
		g.upkeep.Wait()
		_, _ = link.Gather(g.life, g.link, link.Poll[store.None]{Op: store.Ping(), Patience: parting,
			Judge: func([]link.Reply[store.None]) link.Verdict { return link.Linger }, Moment: parting})
		g.disconnect()
	})
	return nil
}

func (g *Group) disconnect() {
	g.end()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for _, n := range g.nodes {
			n.actor.Stop()
		}
		for _, n := range g.nodes {
			<-n.actor.Stop()
		}
		g.listeners.Wait()
	}()
	if g.nodes[0].conn.borrowed {
		// A call inside the caller's client ends only at that client's timeout.
		select {
		case <-stopped:
		case <-time.After(parting):
		}
		return
	}
	<-stopped
	for _, n := range g.nodes {
		_ = n.conn.Close() // its sockets are closed already
	}
	g.sockets.Wait()
}

// stir has the keeper look at the nodes.
func (g *Group) stir() {
	select {
	case g.stirred <- struct{}{}:
	default:
	}
}
