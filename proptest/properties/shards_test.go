package properties

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/internal/testkit/wire"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// shardedNamespace is not that of the run's own groups, which list the nodes one by one.
const shardedNamespace script.Namespace = "sharded"

// A redisCluster has the run's nodes as its primaries. No fault reaches its seed, which has no slots.
type redisCluster struct {
	run  *proptest.Run
	seed *embedded.Node
	gone atomic.Pointer[string] // a primary that has left for good
}

func newRedisCluster(r *proptest.Run) *redisCluster {
	c := &redisCluster{run: r, seed: embedded.NewNode("seed:6379", embedded.Clock{})}
	r.Cleanup(c.seed.Kill)
	c.seed.AnnounceSlots(r.Cluster.Addrs())
	return c
}

func (c *redisCluster) list(shards int) list {
	return func(process *proptest.Client) node.Config {
		dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
			gone := c.gone.Load()
			switch {
			case gone != nil && addr == *gone:
				return nil, wire.Addr(addr).Refused()
			case addr == c.seed.Addr():
				return c.seed.Dial()
			}
			return process.Dial(ctx, network, addr)
		}
		return node.Config{
			Addrs:     []string{"redis+cluster://" + c.seed.Addr()},
			Shards:    shards,
			Namespace: string(shardedNamespace),
			Dial:      dial,
		}
	}
}

// lose gives one primary's slots, without their data, to another.
func (c *redisCluster) lose(primary, successor int) {
	c.run.Logf("node %d is lost, and node %d gets its slots", primary, successor)
	addrs := c.run.Cluster.Addrs()
	gone := addrs[primary]
	c.gone.Store(&gone)
	c.run.Cluster.Kill(primary)
	addrs[primary] = addrs[successor]
	c.seed.AnnounceSlots(addrs)
}

// shardsProperty checks what lockProperty does about holders and tokens, on the shards of
// one Cluster (C2). In some runs two of them come to share a primary (C3).
func shardsProperty(r *proptest.Run) {
	cluster := newRedisCluster(r)
	primaries := drawSplit(r.Rapid, len(r.Cluster.Addrs())).all()
	parties := newParties(r)
	for _, p := range parties {
		p.moveTo(cluster.list(len(primaries)))
	}
	checkers := newLockCheckers(r, oneOf(r.Rapid, 1, 2))
	startVisits(r, parties, checkers, len(parties)+len(checkers), 4, lease)
	if oneIn(r.Rapid, 2) {
		sleep(r.Context(), drawPause(r.Rapid, lease))
		cluster.lose(primaries[0], primaries[1])
	}
	finishVisits(r, parties, checkers)
	awaitNothing(r, func() []string { return outOfService(r, parties[0].caller("").group) })
}

// rivalShardsProperty has clients that disagree on Shards start one namespace, some of them
// without reaching the one slot that they share. They never hold the lock together (C4).
func rivalShardsProperty(r *proptest.Run) {
	t := r.Rapid
	cluster := newRedisCluster(r)
	primaries := len(r.Cluster.Addrs())
	firstPrimary := shardedNamespace.Slot(0, 1) * primaries / 16384
	rivals := rivals{run: r}
	for client, shards := range []int{0, primaries, oneOf(t, 0, 2, primaries)} {
		delay := oneOf(t, 0, drawPause(t, 8*hop), drawPause(t, 2*lease))
		if oneIn(t, 3) {
			onLinks(r, client, []int{firstPrimary}, "cut", (*proptest.Link).Cut)
		}
		cfg := cluster.list(shards)(r.Clients[client])
		cfg.Lease = lease
		r.Go(func() {
			sleep(r.Context(), delay)
			rivals.contend(cfg)
		})
	}
	r.Wait()
}

// rivals compete for one lock, and may be refused for any reason.
type rivals struct {
	run *proptest.Run

	mu     sync.Mutex
	leases []*rwlock.Lease
}

func (rs *rivals) contend(cfg node.Config) {
	ctx, cancel := context.WithTimeout(rs.run.Context(), 3*lease)
	defer cancel()
	group, err := node.Connect(ctx, cfg)
	rs.run.Logf("Connect with %d shards: %v", cfg.Shards, err)
	if err != nil {
		return
	}
	defer group.Close()
	held, err := rwlock.New(group, "name").Lock(ctx)
	if err != nil {
		return
	}
	rs.enter(held)
	time.Sleep(lease)
}

func (rs *rivals) enter(held *rwlock.Lease) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	// In this order, a nil Err of ours shows that we also held when theirs was read.
	overlaps := slices.ContainsFunc(rs.leases, func(other *rwlock.Lease) bool { return other.Err() == nil })
	if overlaps && held.Err() == nil {
		rs.run.Errorf("L1: two holders")
	}
	rs.leases = append(rs.leases, held)
}
