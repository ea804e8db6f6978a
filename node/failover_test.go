package node_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// A replicated node is a primary and a replica that count as one node.
type replicated interface {
	newClient(*testing.T) redis.UniversalClient
	// failOver kills the primary, and has the replica take its place.
	failOver(*testing.T)
}

const (
	// failoverTimeout is when a Sentinel gives a failover up.
	failoverTimeout = 5 * time.Second
	// largePool is a PoolSize. After so many failed dials, go-redis starts a goroutine that outlasts Close.
	largePool = 1000
)

type sentinelSet struct {
	primary, replica *redisproc.Server
	sentinel         string
}

func startSentinelSet(t *testing.T) *sentinelSet {
	t.Helper()
	port := reservePort(t)
	s := &sentinelSet{primary: redisproc.Start(t), replica: redisproc.Start(t), sentinel: "127.0.0.1:" + port}
	follow(t, s.replica.Admin(), s.primary.Admin())

	// Until failOver, the Sentinel takes no silence of the primary for its death.
	startSentinel(t, fmt.Sprintf(`port %s
sentinel monitor main 127.0.0.1 %s 1
sentinel down-after-milliseconds main 600000
sentinel failover-timeout main %d
`, port, portOf(s.primary.Addr()), failoverTimeout.Milliseconds()))

	site.Eventually(t, "the Sentinel knows the replica", func() error {
		admin := redis.NewSentinelClient(&redis.Options{Addr: s.sentinel, DialerRetries: 1})
		defer admin.Close()
		replicas, err := admin.Replicas(t.Context(), "main").Result()
		return cmp.Or(err, unless(len(replicas) == 1 && replicas[0]["master-link-status"] == "ok",
			"the sentinel knows the replicas %v", replicas))
	})
	return s
}

func startSentinel(t *testing.T, settings string) {
	t.Helper()
	// A sentinel takes its settings only from a file, which it rewrites.
	file := filepath.Join(t.TempDir(), "sentinel.conf")
	site.Must(t, os.WriteFile(file, []byte("bind 127.0.0.1\n"+settings), 0o600))
	sentinel := exec.Command(cmp.Or(os.Getenv(redisproc.BinaryEnv), "redis-server"), file, "--sentinel")
	site.Must(t, sentinel.Start())
	t.Cleanup(func() {
		site.Must(t, sentinel.Process.Kill())
		_ = sentinel.Wait() // reports the kill
	})
}

func (s *sentinelSet) newClient(t *testing.T) redis.UniversalClient {
	return closeLater(t, redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main",
		SentinelAddrs: []string{s.sentinel}, PoolSize: largePool}))
}

func (s *sentinelSet) failOver(t *testing.T) {
	s.primary.Kill()
	admin := redis.NewSentinelClient(&redis.Options{Addr: s.sentinel})
	defer admin.Close()
	site.Must(t, admin.Set(t.Context(), "main", "down-after-milliseconds", "1500").Err())
	awaitInfo(t, s.replica.Admin(), "replication", "role", "master")
}

// handOver has the replica take over from the running primary. A Sentinel may give that up,
// even once it has promoted the replica, so only its own word counts.
func (s *sentinelSet) handOver(t *testing.T) {
	admin := redis.NewSentinelClient(&redis.Options{Addr: s.sentinel})
	defer admin.Close()
	var acceptedAt time.Time
	site.Eventually(t, "the replica takes over", func() error {
		primary, err := admin.GetMasterAddrByName(t.Context(), "main").Result()
		if err != nil || strings.Join(primary, ":") == s.replica.Addr() {
			return err
		}
		if time.Since(acceptedAt) > failoverTimeout { // a request just after a failover would undo it
			if err := admin.Failover(t.Context(), "main").Err(); err != nil {
				return err
			}
			acceptedAt = time.Now()
		}
		return fmt.Errorf("the primary is still %q", primary)
	})
}

// redisCluster has two shards. The primary has the default namespace's slot.
type redisCluster struct{ primary, replica, otherShard *redisproc.Server }

func startRedisCluster(t *testing.T) *redisCluster {
	t.Helper()
	start := func() *redisproc.Server {
		return redisproc.Start(t, "--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0")
	}
	c := &redisCluster{primary: start(), replica: start(), otherShard: start()}
	ctx := t.Context()
	primary := c.primary.Admin()
	// Left to collide, the epochs may not have agreed by the takeover, which the other shard would then overrule.
	for i, server := range []*redisproc.Server{c.primary, c.otherShard, c.replica} {
		site.Must(t, server.Admin().Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
	}
	slot := int(site.Value(primary.ClusterKeySlot(ctx, hashKey).Result())(t))
	site.Must(t, primary.ClusterAddSlotsRange(ctx, 0, slot).Err())
	site.Must(t, c.otherShard.Admin().ClusterAddSlotsRange(ctx, slot+1, 16383).Err())
	site.Must(t, primary.ClusterMeet(ctx, "127.0.0.1", portOf(c.replica.Addr())).Err())
	site.Must(t, primary.ClusterMeet(ctx, "127.0.0.1", portOf(c.otherShard.Addr())).Err())
	site.Must(t, c.replica.Admin().ClusterMeet(ctx, "127.0.0.1", portOf(c.otherShard.Addr())).Err())
	id := site.Value(primary.Do(ctx, "CLUSTER", "MYID").Text())(t)
	site.Eventually(t, "the replica follows", func() error { return c.replica.Admin().ClusterReplicate(ctx, id).Err() })
	awaitInfo(t, c.replica.Admin(), "replication", "master_link_status", "up")
	for _, server := range []*redisproc.Server{c.primary, c.replica, c.otherShard} {
		site.Eventually(t, "the Cluster is up", func() error {
			info, err := server.Admin().ClusterInfo(ctx).Result()
			return cmp.Or(err, unless(strings.Contains(info, "cluster_state:ok") &&
				strings.Contains(info, "cluster_known_nodes:3"), "%s", info))
		})
	}
	return c
}

func (c *redisCluster) newClient(t *testing.T) redis.UniversalClient {
	return closeLater(t, redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:                      []string{c.otherShard.Addr(), c.replica.Addr()},
		PoolSize:                   largePool,
		ClusterStateReloadInterval: time.Hour, // the group must find the new primary without this
	}))
}

func (c *redisCluster) failOver(t *testing.T) {
	c.primary.Kill()
	site.Must(t, c.replica.Admin().Do(t.Context(), "CLUSTER", "FAILOVER",
		"TAKEOVER").Err()) // one of two primaries cannot elect it
}

func TestG5FailoverUnderLoad(t *testing.T) {
	type layout struct {
		start func(*testing.T) replicated
		plain int // how many ordinary nodes stand beside it
		lease time.Duration
	}
	sentinel := func(t *testing.T) replicated { return startSentinelSet(t) }
	cluster := func(t *testing.T) replicated { return startRedisCluster(t) }
	inParallel(t, map[string]layout{
		"Sentinel alone":       {start: sentinel, plain: 0, lease: shortLease},
		"Sentinel among three": {start: sentinel, plain: 2, lease: steadyLease},
		"Cluster alone":        {start: cluster, plain: 0, lease: shortLease},
		"Cluster among three":  {start: cluster, plain: 2, lease: steadyLease},
	}, func(t *testing.T, l layout) {
		set := l.start(t)
		var plain []*redisproc.Server
		for range l.plain {
			plain = append(plain, redisproc.Start(t))
		}
		var records logbook
		var groups []*node.Group
		for range 3 {
			cfg := node.Config{Clients: []redis.UniversalClient{set.newClient(t)}, Lease: l.lease}
			for _, server := range plain {
				cfg.Clients = append(cfg.Clients, server.Admin())
			}
			mustInit(t, cfg)
			records.attach(&cfg)
			groups = append(groups, connect(t, cfg))
		}
		awaitService(t, groups[0])
		work := startWork(t, groups[0])
		game := startContest(t, groups...)
		game.awaitTurns(t)

		before := len(records.matching(inQuarantine))
		set.failOver(t)
		site.Eventually(t, "the new primary enters quarantine", func() error {
			return unless(len(records.matching(inQuarantine)) > before, "the new primary was not put in quarantine: %q",
				records.all())
		})
		for _, g := range groups {
			awaitService(t, g)
		}
		game.awaitTurns(t)
		game.stop()

		if l.plain == 0 {
			wantError(t, work.held.Err(), rwlock.ErrLost)
			site.Must(t, usable(site.Context(t), groups[1], "afterwards"))
			return
		}
		writeFaults["READONLY"](t, plain[0].Admin()) // now the new primary is needed
		work.finish(t, groups[1])
	})
}
