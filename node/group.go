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
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/callback"
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/membership"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/transport"
)

var (
	// ErrNoQuorum means that too few nodes answer, or can be trusted. The
	// error's text gives each node's cause.
	ErrNoQuorum = errs.ErrNoQuorum
	// ErrClosed means that the group is shutting down, or that it or a latch's
	// handle has been closed.
	ErrClosed = errs.ErrClosed
	// ErrConfig means that trying again will not help: a setting, an argument, a
	// password or a permission is wrong. The error's text says what to change.
	ErrConfig = errs.ErrConfig
)

// closeGrace is how long Close waits for slower nodes to take what is queued for them.
const closeGrace = 100 * time.Millisecond

// groupRef is embedded under this name, so that Group has no exported field.
type groupRef = quorum.GroupRef

// A Group is a connection to the nodes of one namespace. A program needs only
// one, and it is safe for concurrent use.
type Group struct {
	groupRef
	inner      *quorum.Group
	membership *membership.Membership
	nodes      []*nodeActor
	namespace  script.Namespace

	minRetention time.Duration // stands in for the namespace's lease on a node that has none
	borrows      bool          // it uses Config.Clients

	assumeNoRollback bool

	lifetime    context.Context //nolint:containedctx // the group's own, which ends in Close
	cancel      context.CancelFunc
	stopServing context.CancelFunc // ends inner.Serving
	connected   atomic.Bool        // Connect has returned it

	subscribers sync.WaitGroup
	closing     atomic.Bool
	closed      chan struct{}
}

// Connect returns a group once a majority of the nodes has answered. The context
// bounds only the connecting. Without a majority it returns [ErrNoQuorum], or keeps
// trying if Config.WaitForQuorum is set.
//
// A node that is new, or may have lost data, counts for no lock or token for one
// lease. So a first start has no locks for that long, unless [Init] has come
// before it: calls that wait go on waiting, and the others return [ErrNoQuorum].
// Latches start as soon as all nodes have been seen empty.
func Connect(ctx context.Context, cfg Config) (*Group, error) {
	g, err := join(ctx, cfg, false)
	if err != nil {
		return nil, err
	}
	g.connected.Store(true)
	g.membership.StartMaintenance()
	return g, nil
}

// join returns a group that knows its lease, and does no maintenance yet. With declare
// set, it does the work of Init.
func join(ctx context.Context, cfg Config, isInit bool) (*Group, error) {
	if err := cmp.Or(cfg.applyDefaults(), ctx.Err()); err != nil {
		return nil, err
	}
	g, err := newGroup(&cfg, isInit)
	if err != nil {
		return nil, err
	}
	if err := g.handshake(ctx, &cfg); err != nil {
		g.disconnect()
		return nil, err
	}
	return g, nil
}

func newGroup(cfg *Config, isInit bool) (*Group, error) {
	lifetime, cancel := context.WithCancel(context.Background())
	conns, err := transport.Open(lifetime, cfg.transport())
	if err != nil {
		cancel()
		return nil, err
	}
	serving, stopServing := context.WithCancel(lifetime)
	inner := &quorum.Group{
		ID:      script.GroupID(rand.Uint64()),
		Sharded: cfg.Shards > 1,
		Clock:   clock.New(),
		Hooks:   callback.Start(callback.Observer(cfg.Observer), cfg.Logger),
		Serving: serving,
	}
	g := &Group{
		groupRef:     quorum.RefTo(inner),
		inner:        inner,
		namespace:    script.Namespace(cfg.Namespace),
		minRetention: cmp.Or(cfg.Lease, quorum.Timeout),
		borrows:      len(cfg.Clients) > 0,
		lifetime:     lifetime,
		cancel:       cancel,
		stopServing:  stopServing,
		closed:       make(chan struct{}),

		assumeNoRollback: cfg.AssumeNoRollback,
	}
	for i, conn := range conns {
		n := startNodeActor(g, i, conn, g.keyspace(i, len(conns)), cfg.Identity)
		g.nodes = append(g.nodes, n)
		inner.Nodes = append(inner.Nodes, n)
	}
	g.membership = membership.Start(inner, cmp.Or(cfg.Lease, defaultLease), isInit)
	return g, nil
}

// handshake is the talking part of Connect: it subscribes, checks the permissions,
// starts the namespace if it is new, and sets the group's lease.
func (g *Group) handshake(ctx context.Context, cfg *Config) error {
	subscribeAndJoin := g.joinOnce
	if cfg.WaitForQuorum {
		subscribeAndJoin = g.joinWithRetries
	}
	began := g.inner.Clock.Now()
	lease, answered, err := subscribeAndJoin(ctx)
	if err == nil {
		err = g.awaitSubscriptions(ctx, answered)
	}
	interrupted := err != nil && errors.Is(err, ctx.Err())
	switch {
	case interrupted && !errors.Is(err, ErrNoQuorum):
		return g.inner.ContextError(ctx, quorum.Locks, began)
	case err != nil:
		return err
	case cfg.Lease > lease:
		return fmt.Errorf("%w: Config.Lease is %v, but the namespace was started with %v; "+
			"use that or less, or another Namespace", ErrConfig, cfg.Lease, lease)
	}
	g.inner.Lease = cmp.Or(cfg.Lease, lease)
	return nil
}

// joinOnce subscribes while it joins, which saves a round trip.
func (g *Group) joinOnce(ctx context.Context) (lease time.Duration, answered []int, err error) {
	g.startSubscribers()
	return g.membership.Join(ctx)
}

// joinWithRetries outlasts the want of a majority. It subscribes only afterwards, so
// that each subscriber's first result says whether its node permits that.
func (g *Group) joinWithRetries(ctx context.Context) (lease time.Duration, answered []int, err error) {
	pauses := clock.NewBackOff(minBackOff, maxBackOff)
	var noQuorum error // of the last attempt
	for {
		lease, answered, err = g.membership.Join(ctx)
		switch {
		case err == nil:
			g.startSubscribers()
			return lease, answered, nil
		case errors.Is(err, ErrNoQuorum) && !errs.Permanent(err):
			noQuorum = err
		case errors.Is(err, ctx.Err()) && noQuorum != nil:
			return 0, nil, fmt.Errorf("%w: %w", err, noQuorum)
		default:
			return 0, nil, err
		}
		_ = clock.Sleep(ctx, pauses.NextBackOff()) // if it is cut short, so is the next attempt
	}
}

func (g *Group) startSubscribers() {
	for _, n := range g.nodes {
		g.subscribers.Go(func() { n.subscriber.run(g.lifetime) })
	}
}

// awaitSubscriptions returns an error if one of the given nodes forbids the subscription.
func (g *Group) awaitSubscriptions(ctx context.Context, nodes []int) error {
	timeout := time.After(quorum.Timeout)
	for _, i := range nodes {
		select {
		case err := <-g.nodes[i].subscriber.firstResult:
			if errors.Is(err, ErrConfig) {
				return fmt.Errorf("%s: %w", g.nodes[i], err)
			}
		case <-timeout:
			return nil // pushes only speed things up
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// loginAsOutage turns a refused login into an outage, once the group has been let in:
// passwords and certificates are rotated under running clients.
func (g *Group) loginAsOutage(err error) error {
	login, refused := errors.AsType[*script.LoginError](err)
	if refused && g.connected.Load() {
		return login.Cause
	}
	return err
}

// Lease returns the group's lease: Config.Lease, or else the namespace's.
func (g *Group) Lease() time.Duration { return g.inner.Lease }

// Close ends the group's leases and releases them, fails its waiters with
// [ErrClosed], and closes its connections. It returns at once if a majority
// answers, and otherwise within about a second. A group that has only just
// connected first does its share of any maintenance that is due, which may also take
// a second, or several with distant nodes. So may waking those who wait for its locks,
// at a round trip for every few dozen. A second Close does nothing.
//
// A rival may enter while a holder is still at work. [Group.Shutdown] waits for it.
func (g *Group) Close() error {
	// Not a sync.Once: while a second caller waits for its mutex, time stands still in a synctest bubble.
	closingBefore := g.closing.Swap(true)
	if closingBefore {
		<-g.closed
		return nil
	}
	defer close(g.closed)
	var maintenance sync.WaitGroup
	maintenance.Go(g.membership.StopMaintenance)
	g.inner.CloseCoordinators()
	maintenance.Wait()
	g.flush()
	g.disconnect()
	return nil
}

// flush gives the nodes a grace period to take what is queued for them, which a ping follows.
func (g *Group) flush() {
	_, _ = quorum.Gather(g.lifetime, g.inner, quorum.FanOut[script.None]{
		Call:    script.Ping(),
		Timeout: closeGrace,
		Decide:  func([]quorum.Reply[script.None]) quorum.Decision { return quorum.WaitGracePeriod },
		Grace:   closeGrace,
	})
}

// disconnect ends all that newGroup and handshake have started.
func (g *Group) disconnect() {
	defer g.inner.Hooks.Close()
	defer g.membership.Close()
	g.cancel()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		g.stopNodes()
	}()
	var giveUp <-chan time.Time
	if g.borrows { // a call inside the user's client ends only at that client's timeout
		giveUp = time.After(closeGrace)
	}
	select {
	case <-stopped:
	case <-giveUp:
	}
}

// keyspace returns the names that a node uses, of count in all.
func (g *Group) keyspace(node, count int) script.Keyspace {
	// Rule: shards/each-has-its-own-names
	if g.inner.Sharded {
		return g.namespace.Shard(node, count)
	}
	return g.namespace
}

func (g *Group) stopNodes() {
	for _, n := range g.nodes {
		n.actor.Stop()
	}
	g.subscribers.Wait()
	for _, n := range g.nodes {
		<-n.actor.Stop()
		n.conn.Close()
	}
}
