package node_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// A shardedLoad is work in progress and a contest, on groups that connect in both ways.
type shardedLoad struct {
	t       *testing.T
	groups  []*node.Group
	records logbook
	work    *workInProgress
	game    *contest
}

func (c *shardedCluster) startLoad() *shardedLoad {
	t := c.t
	t.Helper()
	mustInit(t, c.byURL())
	load := &shardedLoad{t: t}
	for _, cfg := range []node.Config{c.byURL(), c.byClient()} {
		load.records.attach(&cfg)
		load.groups = append(load.groups, connect(t, cfg))
	}
	site.Equal(t, "Spare", status(t, load.groups[0]).Spare, 1)
	load.work = startWork(t, load.groups[0])
	load.game = startContest(t, load.groups...)
	load.game.awaitTurns(t)
	return load
}

// outlast causes a fault, and waits until the given nodes have been through their quarantine.
func (load *shardedLoad) outlast(fault func(), nodes ...int) {
	t := load.t
	t.Helper()
	before := len(load.records.all())
	fault()
	for _, i := range nodes {
		site.Eventually(t, "the node enters quarantine", func() error {
			records := load.records.all()[before:]
			return unless(slices.ContainsFunc(records, func(record string) bool {
				return strings.Contains(record, fmt.Sprint("slot ", slotOf(i))) && strings.Contains(record, inQuarantine)
			}), "the log has only %q", records)
		})
	}
	for _, g := range load.groups {
		awaitService(t, g)
	}
	load.game.awaitTurns(t)
}

func TestC2ShardsOutlastAMinority(t *testing.T) {
	type scenario struct {
		replicas int
		run      func(*shardedCluster, *shardedLoad)
	}
	inParallel(t, map[string]scenario{
		"kill -9 of a primary": {replicas: shards, run: func(c *shardedCluster, load *shardedLoad) {
			load.outlast(func() {
				c.primaries[0].Kill()
				load.game.awaitTurns(c.t)
			}, 0)
		}},
		"manual failover": {replicas: shards, run: func(c *shardedCluster, load *shardedLoad) {
			load.outlast(func() { c.failOver(1) }, 1)
		}},
		"slot moves away and back": {run: func(c *shardedCluster, load *shardedLoad) {
			load.outlast(func() { c.move(2, c.primaries[2], c.primaries[shards]) }, 2)
			load.outlast(func() { c.move(2, c.primaries[shards], c.primaries[2]) }, 2)
		}},
		"move is given up": {run: func(c *shardedCluster, load *shardedLoad) {
			c.beginMove(1, c.primaries[1], c.primaries[shards])
			load.game.awaitTurns(c.t)
			site.Must(c.t, usable(site.Context(c.t), load.groups[0], "by URL"))
			site.Must(c.t, usable(site.Context(c.t), load.groups[1], "by client"))
			load.outlast(func() {
				c.do(c.primaries[1], "CLUSTER", "SETSLOT", slotOf(1), "STABLE")
				c.do(c.primaries[shards], "CLUSTER", "SETSLOT", slotOf(1), "STABLE")
			})
		}},
	}, func(t *testing.T, s scenario) {
		c := startShardedCluster(t, s.replicas)
		load := c.startLoad()
		s.run(c, load)
		load.game.stop()
		load.work.finish(t, load.groups[1])
		c.wantNoDenials()
	})
}

func TestC2MoveOfAllSlotsLosesNoLatch(t *testing.T) {
	t.Parallel()
	c := startShardedCluster(t, 0)
	load := c.startLoad()
	load.outlast(func() {
		for i := range shards {
			c.move(i, c.primaries[i], c.primaries[(i+1)%shards])
		}
	}, 0, 1, 2)
	load.game.stop()
	wantError(t, load.work.held.Err(), rwlock.ErrLost)
	load.work.finishLatch(t, load.groups[1])
}

// Checks: shards/start-on-separate-primaries, shards/incarnation-names-its-node
// Checks: shards/each-has-its-own-names
func TestC3TwoNodesOnOnePrimary(t *testing.T) {
	t.Parallel()
	c := startShardedCluster(t, 0)
	slots := []string{fmt.Sprint("slot ", slotOf(1)), fmt.Sprint("slot ", slotOf(2)), "on one primary"}

	c.move(2, c.primaries[2], c.primaries[1])
	wantError(t, refusal(t, c.byURL()), node.ErrConfig, slots...)
	wantError(t, tryInit(t, c.byClient()), node.ErrConfig, slots...)

	c.move(2, c.primaries[1], c.primaries[2])
	load := c.startLoad()
	load.outlast(func() { c.move(2, c.primaries[2], c.primaries[1]) }, 2)
	newcomer := connect(t, c.byURL())
	found := status(t, newcomer)
	site.Equal(t, "Spare", found.Spare, 0)
	for i, n := range found.Nodes {
		site.Equal(t, "InService", n.InService, true)
		site.Equal(t, "the node has the warning", strings.Contains(fmt.Sprint(n.Warnings), "on one primary"), i > 0)
	}
	if len(load.records.matching("node shares its primary")) == 0 {
		t.Errorf("the log has no warning: %q", load.records.all())
	}

	load.outlast(func() { c.do(c.primaries[1], "FLUSHALL") }, 1, 2)
	load.game.stop()
	site.Must(t, usable(site.Context(t), newcomer, "afterwards"))
}

// Checks: shards/first-is-shared-by-all-counts
func TestC4AnotherNumberOfShardsIsRefused(t *testing.T) {
	t.Parallel()
	c := startShardedCluster(t, 0)
	config := func(namespace string, shards int) node.Config {
		url := "redis+cluster://" + c.primaries[shards%3].Addr()
		return node.Config{Addrs: []string{url}, Namespace: namespace, Shards: shards}
	}
	for first, others := range map[int][]int{0: {2, 3}, 3: {0, 1, 2, 5}} {
		namespace := fmt.Sprint("started with ", first)
		mustInit(t, config(namespace, first))
		for _, other := range others {
			wantError(t, refusal(t, config(namespace, other)), node.ErrConfig, "Shards")
		}
		site.Must(t, usable(site.Context(t), connect(t, config(namespace, first)), "name"))
	}

	for _, rule := range strings.Fields(shardRules) {
		for _, server := range c.servers() {
			c.addUser(server, "app", strings.Replace(shardRules, rule, "", 1))
		}
		wantError(t, refusal(t, c.byURL()), node.ErrConfig, strings.Replace(rule, "quorate", "NAMESPACE", 1))
	}
}

func TestC1ShardsNeedASingleCluster(t *testing.T) {
	t.Parallel()
	plain := redisproc.Start(t)
	url := "redis+cluster://" + plain.Addr()
	for _, cfg := range []node.Config{
		{Shards: 3, Addrs: []string{plain.Addr()}},
		{Shards: 3, Addrs: []string{url}},
		{Shards: 3, Addrs: []string{url, "redis://cache.invalid:7000"}},
		{Shards: 3, Clients: []redis.UniversalClient{plain.Admin()}},
		{Shards: -1, Addrs: []string{url}},
		{Shards: 65, Addrs: []string{url}},
	} {
		wantError(t, refusal(t, cfg), node.ErrConfig, "Shards", "Cluster")
	}
}

func TestC1SlotsAreEvenlySpacedAndAgreeWithRedis(t *testing.T) {
	t.Parallel()
	admin := redisproc.Start(t, "--cluster-enabled", "yes").Admin()
	for count, namespace := range map[int]script.Namespace{2: "quorate", 3: "{é}%", 5: "orders"} {
		for i := range count {
			name := namespace.Shard(i, count).Channel("name")
			slot := int(site.Value(admin.ClusterKeySlot(t.Context(), name).Result())(t))
			site.Equal(t, "the slot of "+name, namespace.Slot(i, count), slot)
			gap := (namespace.Slot((i+1)%count, count) - slot + 16384) % 16384
			if gap != 16384/count && gap != 16384/count+1 {
				t.Errorf("the slot after that of %s is %d further", name, gap)
			}
		}
	}
}

func TestDocsGiveTheTestedNamesAndGrantsOfShards(t *testing.T) {
	t.Parallel()
	operations := string(site.Value(os.ReadFile("../docs/operations.md"))(t))
	for _, rules := range []string{shardRules, clusterClientRules} {
		if !strings.Contains(operations, rules) {
			t.Errorf("the operations page should give %s", rules)
		}
	}
	storage := string(site.Value(os.ReadFile("../docs/storage.md"))(t))
	for i := range shards {
		row := "`" + script.Namespace("quorate").Shard(i, shards).Channel("") + "` | " + strconv.Itoa(slotOf(i))
		if !strings.Contains(storage, row) {
			t.Errorf("the storage page should have %s", row)
		}
	}
}

// Checks: marker/notices-half-done-call
func TestG5CallThatAMovingSlotCutsShortIsALossOfData(t *testing.T) {
	t.Parallel()
	const rewrite = `return {rewrite = function()
		local key = require('keys').need('set')
		redis.call('ZREM', key, 'only')
		redis.call('ZADD', key, 2, 'only')
		return ''
	end}`
	library := script.Library{Files: fstest.MapFS{"lua/test.lua": {Data: []byte(rewrite)}}}
	sender := script.NewSender(script.Assemble(nil, library), script.Namespace("quorate"), 1, "test")
	c := startShardedCluster(t, 0)
	source := c.primaries[0]
	first, _ := sender.Run(t.Context(), source.Admin(), &script.Batch{Seq: 1})
	c.do(source, "ZADD", "{quorate}:set", 1, "only")

	c.beginMove(0, source, c.primaries[shards])
	reply := site.Value(sender.Run(t.Context(), source.Admin(), &script.Batch{
		ExpectedMarker: *first.Marker,
		Seq:            2,
		Calls:          []script.Call{{Module: "test", Function: "rewrite", Keys: []string{"set"}}},
	}))(t)
	isLost := site.Value(source.Admin().ClusterCountKeysInSlot(t.Context(), slotOf(0)).Result())(t) == 1
	isNoticed := reply.Marker != nil && reply.Marker.Incarnation() != first.Marker.Incarnation()
	if isLost != isNoticed {
		t.Errorf("lost: %v, noticed: %v; the call gave %v", isLost, isNoticed, reply.Results[0].Err())
	}
}

func TestTLSToAClusterVerifiesTheServersThatItAnnounces(t *testing.T) {
	t.Parallel()
	ours := newCredentials(t)
	port := reservePort(t)
	server := redisproc.Start(t, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--tls-port", port,
		"--tls-cert-file", ours.certFile, "--tls-key-file", ours.keyFile, "--tls-ca-cert-file", ours.certFile,
		"--tls-auth-clients", "no", "--cluster-announce-ip", "127.0.0.1")
	site.Must(t, server.Admin().ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	url := "rediss+cluster://127.0.0.1:" + port

	cfg := node.Config{Addrs: []string{url}, TLS: &tls.Config{RootCAs: ours.roots}}
	site.Eventually(t, "the Cluster is up", func() error { return node.Init(site.Context(t), cfg) })
	site.Must(t, usable(site.Context(t), connect(t, cfg), "name"))
	site.Must(t, usable(site.Context(t), connect(t, node.Config{Addrs: []string{url + "?skip_verify=true"}}), "other"))

	cfg.TLS = &tls.Config{RootCAs: newCredentials(t).roots}
	wantError(t, refusal(t, cfg), node.ErrConfig, "TLS")
}

func TestG1HungSeedDelaysNoConnect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers := embedded.NewCluster(shards)
		defer servers.Close()
		url := servers.AsRedisCluster() + "?addr=" + servers[1].Addr()
		cfg := node.Config{Addrs: []string{url}, Shards: shards, Dial: servers.Dial}
		site.Must(t, node.Init(t.Context(), cfg))
		servers[0].Pause()
		for range 8 { // the seeds are asked in any order
			began := time.Now()
			site.Must(t, visit(t, cfg, func(g *node.Group) error {
				wantElapsed(t, began, 0, 500*time.Millisecond)
				return tryCycle(t.Context(), g, "name")
			}))
		}
	})
}

func TestC4FirstStartNeedsTheFirstShard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		servers := embedded.NewCluster(shards)
		defer servers.Close()
		cfg := node.Config{Addrs: []string{servers.AsRedisCluster()}, Shards: shards, Dial: servers.Dial}
		servers[slotOf(0)*shards/16384].Kill()
		wantError(t, refusal(t, cfg), node.ErrNoQuorum, "first start", fmt.Sprint("slot ", slotOf(0)))
	})
}
