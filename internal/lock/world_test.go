package lock

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/queuemodel"
)

var errTimedOut = errors.New("timed out")

// A reporter is a *testing.T or a *rapid.T.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world is several tables, model nodes and the packets between them, without a
// goroutine or a clock. It checks the lock's invariants after every event.
type world struct {
	t       reporter
	now     clock.Time
	ttl     time.Duration // the namespace's lease
	nodes   []*modelNode
	groups  []*group // by id
	calls   []*call
	packets []*packet

	commandsSent int
	revokedAt    map[queue.Key]clock.Time // of the holders that a majority has revoked
}

// A group is a table and its links. The world plays the part of its driver.
type group struct {
	*Table
	inFlight     []*packet       // to each node, the request that awaits its answer
	delays       []time.Duration // of each link, in each direction
	severed      []bool          // links whose packets stay where they are
	unsubscribed []bool          // links that carry no pushes
	retiredAt    []clock.Time    // of each node, or Never
	paused       bool
	wakeAt       clock.Time
}

// A call is a request, with what its caller has been told.
type call struct {
	Request
	t        reporter
	number   int
	group    *group
	field    string
	servedBy *entry // even after it has let go
	acquired bool
	until    clock.Time // the end of its lease
	writes   bool
	over     bool // refused, lost or let go
	released bool
	err      error
}

func newWorld(t reporter, nodes, groups int, ttl time.Duration) *world {
	w := &world{t: t, now: clock.Time(time.Hour), ttl: ttl, revokedAt: map[queue.Key]clock.Time{}}
	for range nodes {
		w.nodes = append(w.nodes, newModelNode())
	}
	failure := func(causes []error) error { return &quorum.Failure{Names: make([]string, nodes), Causes: causes} }
	for id := range groups {
		random := rand.New(rand.NewPCG(uint64(id), 0))
		config := Config{Group: script.GroupID(id), Nodes: nodes, Lease: ttl, Failure: failure, Random: random}
		g := &group{
			Table:        NewTable(config),
			inFlight:     make([]*packet, nodes),
			delays:       make([]time.Duration, nodes),
			severed:      make([]bool, nodes),
			unsubscribed: make([]bool, nodes),
			retiredAt:    slices.Repeat([]clock.Time{clock.Never}, nodes),
		}
		w.groups = append(w.groups, g)
		for node := range nodes {
			w.probe(g, node)
		}
	}
	return w
}

func (c *call) String() string {
	return fmt.Sprintf("call %d (group %d, %c, ttl %v)", c.number, c.group.config.Group, c.Mode, c.TTL)
}

func (c *call) live(now clock.Time) bool { return c.acquired && !c.over && now < c.until }

func (c *call) Notify(event Event, now clock.Time) {
	switch event.Kind {
	case Acquired:
		if c.acquired {
			c.t.Fatalf("call %d entered twice", c.number)
		}
		c.acquired = true
		c.until = event.Validity.End
	case Renewed:
		if now >= c.until {
			c.t.Fatalf("call %d got more time while it did not hold", c.number)
		}
		c.until = event.Validity.End
	case ModeChanged:
		c.writes = c.Writes()
		c.err = event.Err
	case Refused, Lost, Released:
		c.over = true
		c.released = event.Kind == Released
		c.err = event.Err
	}
}

// begin starts a call, but gives the loop no time to act on it.
func (w *world) begin(g *group, spec Spec) *call {
	c := &call{t: w.t, number: len(w.calls), group: g, field: queue.Prefix.Field(spec.Name)}
	c.Spec = spec
	c.TTL = cmp.Or(spec.TTL, w.ttl)
	c.Caller = c
	c.writes = spec.Mode == queue.Write
	w.calls = append(w.calls, c)
	w.now += clock.Time(time.Microsecond) // so that it has a ticket of its own
	g.Acquire(&c.Request, clock.NodeTime(0).Add(time.Duration(w.now)), w.now)
	return c
}

func (w *world) ask(g *group, spec Spec) *call {
	c := w.begin(g, spec)
	w.work(g)
	return c
}

// letGo is Unlock, or the end of a waiter's context.
func (w *world) letGo(c *call) {
	if c.acquired {
		c.group.Release(&c.Request, false, w.now)
	} else {
		c.group.Abandon(&c.Request, w.now)
	}
	c.over = true
	w.work(c.group)
}

func (w *world) upgrade(c *call) {
	c.group.Upgrade(&c.Request, w.now)
	w.work(c.group)
}

func (w *world) downgrade(c *call) {
	c.writes = false
	c.group.Downgrade(&c.Request, w.now)
	w.work(c.group)
}

func (w *world) shutDown(g *group) {
	g.BeginClose(w.now)
	w.work(g)
}

// work is what the loop does after each message.
func (w *world) work(g *group) {
	g.NotifyCallers(w.now)
	g.Tick(w.now)
	g.NotifyCallers(w.now)
	for node, batch := range g.Dispatch(w.now) {
		w.send(g, node, batch)
	}
	g.NotifyCallers(w.now)
	if g.closed {
		g.Drained(w.now)
	}
	g.wakeAt = min(g.NextTick(), g.NextDispatch())
	for _, c := range w.calls {
		c.servedBy = cmp.Or(c.entry, c.servedBy)
	}
	w.check()
}

// state returns what a group's membership would make of a node.
func (w *world) state(g *group, node int) *quorum.NodeState {
	state := w.nodes[node].state(w.now)
	state.ExcludedAt = g.retiredAt[node]
	if state.ExcludedAt != clock.Never {
		state.Excluded = quorum.ErrRetired
	}
	return state
}

// probe tells a group a node's state.
func (w *world) probe(g *group, node int) {
	g.NodeChanged(node, w.state(g, node), !g.unsubscribed[node], w.now)
	w.work(g)
}

func (w *world) subscribe(g *group, node int, subscribed bool) {
	g.unsubscribed[node] = !subscribed
	w.probe(g, node)
}

// retire tells a group that a node was replaced at the given time.
func (w *world) retire(g *group, node int, at clock.Time) {
	g.retiredAt[node] = at
	w.probe(g, node)
}

// restart empties a node. Requests meant for its earlier incarnation do not run.
func (w *world) restart(node int) {
	n := w.nodes[node]
	fresh := queuemodel.New(n.time(w.now))
	fresh.MaxPages = n.model.MaxPages
	n.model = fresh
	n.readyAt = n.time(w.now).Add(w.ttl)
	w.packets = slices.DeleteFunc(w.packets, func(p *packet) bool { return p.node == node && p.kind == requestPacket })
}

func (w *world) sweep(node int) {
	w.nodes[node].forgetSenders(w.ttl, w.now)
	w.nodes[node].at(w.now).Sweep()
	w.publish(node)
}

// revoke has some nodes revoke the entry of a call.
func (w *world) revoke(c *call, nodes ...int) {
	key := c.servedBy.key
	w.now += clock.Time(time.Microsecond) // past the batches so far, which may be a nanosecond ahead
	_, wasRevoked := w.revokedAt[key]
	if c.acquired && !wasRevoked && len(nodes) >= quorum.Majority(len(w.nodes)) {
		w.revokedAt[key] = w.now
	}
	for _, node := range nodes {
		w.nodes[node].at(w.now).Revoke(c.field, []queue.Key{key}, 2*w.ttl)
		w.publish(node)
	}
}

// check holds every live lease against the others (L1), against what the nodes
// have really granted (L2), and against its revocation (L10).
func (w *world) check() {
	var live []*call
	for _, c := range w.calls {
		if !c.live(w.now) {
			continue
		}
		for _, other := range live {
			if other.Name == c.Name && (c.writes || other.writes) {
				w.t.Fatalf("L1: calls %d and %d hold %q together", other.number, c.number, c.Name)
			}
		}
		live = append(live, c)
		protecting := quorum.Count(w.nodes, func(n **modelNode) bool { return (*n).protects(c, w.now) })
		if protecting < quorum.Majority(len(w.nodes)) {
			w.t.Fatalf("L2: call %d holds, but only %d nodes protect it to its end", c.number, protecting)
		}
		revokedAt, ok := w.revokedAt[c.servedBy.key]
		if ok && c.until.Add(-c.TTL) > revokedAt-clock.Time(margin(c.TTL)) {
			w.t.Fatalf("L10: call %d has been renewed since it was revoked", c.number)
		}
	}
}

// wantNothingLeft checks that no table remembers a call, and that no node has a live entry.
func (w *world) wantNothingLeft() {
	w.t.Helper()
	for i, g := range w.groups {
		if len(g.locks)+len(g.entries)+len(g.sessions) > 0 {
			w.t.Fatalf("group %d keeps %d locks, %d entries and %d sessions",
				i, len(g.locks), len(g.entries), len(g.sessions))
		}
		timers := len(g.entryTimers.Items()) + len(g.sessionTimers.Items()) + len(g.limitTimers.Items())
		if timers != 0 || g.leases != 0 || g.poll.listeners != 0 {
			w.t.Fatalf("group %d counts %d timers, %d leases and %d listeners", i, timers, g.leases, g.poll.listeners)
		}
	}
	for _, c := range w.calls {
		w.wantNoEntries(c.Name)
	}
}

// wantNoEntries checks that no node has a live entry for a lock.
func (w *world) wantNoEntries(name string) {
	w.t.Helper()
	for node, n := range w.nodes {
		for _, e := range n.at(w.now).Queue(queue.Prefix.Field(name)).Live() {
			w.t.Fatalf("node %d keeps the entry %s of %q", node, e.Key, name)
		}
	}
}
