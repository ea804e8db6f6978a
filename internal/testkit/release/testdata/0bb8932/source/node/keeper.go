package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/trust"
)

const (
	// straggling is how long Connect waits for the rest once a majority is in service.
	straggling = 250 * time.Millisecond
	// maxRounds bounds the probes that follow each other without a pause.
	maxRounds = 16
)

// A keeper does a group's upkeep. It probes the nodes and writes the markers that
// the planner asks for, has nodes caught up, and sweeps away what has expired.
type keeper struct {
	group    *Group
	register *register.Client

	// Connect, and after it the watch goroutine, owns these.
	planner trust.Planner
	mending []chan struct{} // per node: closed when its last catch-up ended
	retired []bool
}

func newKeeper(g *Group, wanted time.Duration) *keeper {
	n := len(g.nodes)
	return &keeper{
		group: g, register: register.NewClient(g.link), planner: trust.Planner{Nodes: n, Wanted: wanted},
		mending: make([]chan struct{}, n), retired: make([]bool, n),
	}
}

// join is the talking part of Connect: it subscribes, checks the permissions,
// founds the namespace if it is new, and settles the group's lease.
func (k *keeper) join(ctx context.Context, lease time.Duration) error {
	g := k.group
	subscribed := make([]chan error, len(g.nodes))
	for i, n := range g.nodes {
		subscribed[i] = make(chan error, 1)
		var first sync.Once
		g.listeners.Go(func() { n.listen(g.life, func(err error) { first.Do(func() { subscribed[i] <- err }) }) })
	}
	began := g.link.Clock.Now()
	sights, err := k.settle(ctx, true)
	patience := time.After(link.Patience)
	for i := 0; err == nil && i < len(sights); i++ {
		select {
		case refusal := <-subscribed[sights[i].Node]:
			if errors.Is(refusal, ErrConfig) {
				err = g.nodes[sights[i].Node].wrap(refusal)
			}
		case <-patience:
			sights = nil // pushes only speed things up
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	switch {
	case err != nil && errors.Is(err, ctx.Err()):
		return g.link.Blame(ctx, link.Locks, began)
	case err != nil:
		return err
	case k.planner.Lease == 0:
		return fmt.Errorf("%w: the nodes keep changing while the namespace is being started", ErrNoQuorum)
	case lease > k.planner.Lease:
		return configError("Config.Lease is %v, but the namespace was started with %v; use that or less, or another Namespace", lease, k.planner.Lease)
	}
	g.link.Lease = cmp.Or(lease, k.planner.Lease)
	return nil
}

// settle probes the nodes and writes their markers until nothing is left to write.
// While connecting, it gives up on any bad configuration, and without a majority.
func (k *keeper) settle(ctx context.Context, connecting bool) (sights []trust.Sight, err error) {
	poll := link.Poll[store.None]{Op: store.Ping(), Moment: link.Patience, Judge: k.judge}
	if connecting {
		poll.Op, poll.Moment = store.Check(), straggling
	}
	for round, again := 0, true; again && round < maxRounds; round++ {
		replies, err := link.Gather(ctx, k.group.link, poll)
		if err != nil {
			return nil, err
		}
		sights = nil
		causes := slices.Repeat([]error{link.Silent(link.Patience)}, len(k.group.nodes))
		for _, r := range replies {
			if causes[r.Node] = r.Err; r.Err == nil {
				sights = append(sights, trust.Sight{Node: r.Node, Marker: r.Standing.Marker, Now: r.Now, Reincarnated: r.Standing.Reincarnated})
			} else if connecting && errors.Is(r.Err, ErrConfig) {
				return nil, k.group.nodes[r.Node].wrap(r.Err)
			}
		}
		if connecting && len(sights) < quorum.Majority(len(causes)) {
			return nil, k.group.link.Failure(causes)
		}
		slices.SortFunc(sights, func(a, b trust.Sight) int { return a.Node - b.Node })

		var writes []trust.Sight
		writes, again = k.planner.Plan(sights)
		poll.Op, poll.Only, poll.Instead = store.Ping(), nil, map[int]store.Op[store.None]{}
		for _, s := range sights {
			poll.Only = append(poll.Only, s.Node) // a silent node is waited for only once
		}
		for _, w := range writes {
			poll.Instead[w.Node] = store.Mark(w.Marker)
		}
	}
	return sights, nil
}

// judge decides when a round of probes is over. It waits for every node unless
// the namespace is in service, as only all nodes together can found it at once.
func (k *keeper) judge(replies []link.Reply[store.None]) link.Verdict {
	well := quorum.Count(replies, func(r *link.Reply[store.None]) bool { return r.Err == nil })
	serving := k.planner.Started() || slices.ContainsFunc(replies, func(r link.Reply[store.None]) bool { return r.Err == nil && r.Standing.Marker.CaughtUp })
	if serving && well >= quorum.Majority(k.planner.Nodes) {
		return link.Linger
	}
	return link.Short
}

// watch probes the nodes each third of a lease, when one changes, and when a
// sit-out ends.
func (k *keeper) watch(ctx context.Context) {
	for pause := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-k.group.stirred:
		case <-time.After(pause):
		}
		sights, _ := k.settle(ctx, false)
		pause = k.planner.Lease / 3
		for _, s := range sights {
			if s.ReadyAt > s.Now {
				pause = min(pause, s.ReadyAt.Sub(s.Now)+time.Millisecond)
			} else if s.Ready(s.Now) && !s.CaughtUp {
				k.startMending(ctx, s)
			}
			k.noteRetirement(k.group.nodes[s.Node])
		}
	}
}

// noteRetirement reports a node that still answers although it has been replaced.
func (k *keeper) noteRetirement(n *node) {
	retired := n.RetiredAt() != clock.Never
	if retired && !k.retired[n.index] {
		n.announce(slog.LevelError, isRetired, link.ErrRetired)
	}
	k.retired[n.index] = retired
}
