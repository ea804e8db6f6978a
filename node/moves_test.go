package node_test

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

func TestG5SlotMoveLosesNoLatch(t *testing.T) {
	inParallel(t, map[string]int{"state first": 1, "state last": -1}, func(t *testing.T, order int) {
		c := startRedisCluster(t)
		config := func() node.Config {
			return node.Config{Clients: []redis.UniversalClient{c.newClient(t)}, Lease: shortLease}
		}
		mustInit(t, config())
		g := connect(t, config())
		l := site.Value(latch.NewNamed(site.Context(t), g, "gate", []string{"a", "b", "c"}, latch.WithTTL(latch.Forever)))(t)
		site.Must(t, l.Arrive(site.Context(t), "a"))
		site.Must(t, l.Arrive(site.Context(t), "b"))

		// Calls may fail while the keys are apart, but none may give a wrong answer.
		callFor := func(d time.Duration) {
			for ctx := site.Within(t, d); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				left, err := l.Count(ctx)
				if err == nil && left != 1 {
					t.Fatalf("A3: Count is %d during the move, want 1", left)
				}
				for _, err := range []error{err, l.Arrive(ctx, "b")} {
					if err != nil && !errors.Is(err, node.ErrNoQuorum) && !errors.Is(err, context.DeadlineExceeded) {
						t.Fatalf("during the move: %v", err)
					}
				}
			}
		}
		pause := shortLease + shortLease/2 // the first outlasts a quarantine on the new shard
		c.moveSlot(t, func(keys []string) string {
			isState := func(key string) int { return strings.Count(key, hashKey) }
			return slices.MaxFunc(keys, func(a, b string) int { return order * cmp.Compare(isState(a), isState(b)) })
		}, func() {
			callFor(pause)
			pause = shortLease / 8
		})

		awaitService(t, g)
		theirs := site.Value(latch.Attach(site.Context(t), connect(t, config()), "gate"))(t)
		missing := site.Value(theirs.Missing(site.Context(t)))(t)
		if !slices.Equal(missing, []string{"c"}) {
			t.Errorf("after the move, %q are missing", missing)
		}
		site.Must(t, theirs.Arrive(site.Context(t), "c"))
		site.Must(t, l.Wait(site.Context(t)))
		site.Must(t, usable(site.Context(t), g, "afterwards"))
	})
}

// moveSlot moves the namespace to the other shard, one key at a time, as redis-cli does.
func (c *redisCluster) moveSlot(t *testing.T, pick func(keys []string) string, afterEach func()) {
	t.Helper()
	ctx := t.Context()
	source := c.primary.Admin()
	target := c.otherShard.Admin()
	slot := int(site.Value(source.ClusterKeySlot(ctx, hashKey).Result())(t))
	sourceID := site.Value(source.ClusterMyID(ctx).Result())(t)
	targetID := site.Value(target.ClusterMyID(ctx).Result())(t)
	site.Must(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID).Err())
	site.Must(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", targetID).Err())
	for {
		keys := site.Value(source.ClusterGetKeysInSlot(ctx, slot, 100).Result())(t)
		if len(keys) == 0 {
			break
		}
		site.Must(t, source.Migrate(ctx, "127.0.0.1", portOf(c.otherShard.Addr()), pick(keys), 0, site.Timeout).Err())
		afterEach()
	}
	site.Must(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", targetID).Err())
	site.Must(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", targetID).Err())
}

// A hosted Redis fails over like this. The old primary keeps its connections.
func TestG5NameThatMovesToThePromotedReplicaIsFollowed(t *testing.T) {
	type layout struct {
		plain      int // how many ordinary nodes stand beside it
		readOnly   string
		ownClients bool
	}
	inParallel(t, map[string]layout{
		"alone":                     {plain: 0, readOnly: "yes", ownClients: false},
		"among three":               {plain: 2, readOnly: "yes", ownClients: false},
		"writable":                  {plain: 0, readOnly: "no", ownClients: false},
		"caller's client":           {plain: 0, readOnly: "yes", ownClients: true},
		"caller's client, writable": {plain: 0, readOnly: "no", ownClients: true},
	}, func(t *testing.T, l layout) {
		const name = "primary.invalid:6379"
		former := redisproc.Start(t, "--replica-read-only", l.readOnly)
		promoted := redisproc.Start(t)
		follow(t, promoted.Admin(), former.Admin())
		var current atomic.Pointer[redisproc.Server]
		current.Store(former)
		dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, strings.Replace(addr, name, current.Load().Addr(), 1))
		}
		addrs := []string{name}
		for range l.plain {
			addrs = append(addrs, redisproc.Start(t).Addr())
		}
		config := func() node.Config {
			if l.ownClients {
				dialName := func(ctx context.Context, network, _ string) (net.Conn, error) { return dial(ctx, network, name) }
				client := redis.NewClient(&redis.Options{Addr: former.Addr(), Dialer: dialName})
				return node.Config{Clients: []redis.UniversalClient{closeLater(t, client)}, Lease: shortLease}
			}
			return node.Config{Addrs: addrs, Dial: dial, Lease: shortLease}
		}
		mustInit(t, config())
		g := connect(t, config())
		startLatches(t, g, 2, time.Hour)
		awaitSet(t, promoted.Admin(), "0")
		awaitSet(t, promoted.Admin(), "1")

		promote(t, promoted.Admin())
		current.Store(promoted)
		follow(t, former.Admin(), promoted.Admin())

		awaitService(t, g)
		wantLatches(t, g, 2)
		later := site.Value(latch.New(site.Context(t), g, "afterwards", 2))(t)
		site.Must(t, later.Arrive(site.Context(t), "first"))
		awaitSet(t, promoted.Admin(), "afterwards")
		site.Must(t, tryCycle(site.Context(t), g, "name"))
	})
}
