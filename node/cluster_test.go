package node_test

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

const (
	shards     = 3
	shardRules = "~{quorate%shard* &{quorate%shard* " + script.ClusterACLRules
	// clusterClientRules are what go-redis's ClusterClient needs besides.
	clusterClientRules = "+cluster|shards +asking +command"
)

// replicaOfPrimary matches the line of CLUSTER NODES for a replica whose primary is known.
var replicaOfPrimary = regexp.MustCompile(`slave [0-9a-f]{40} `)

// A shardedCluster is a real Cluster, whose primary i has node i of the default namespace.
type shardedCluster struct {
	t         *testing.T
	primaries []*redisproc.Server // and one more, without slots
	replicas  []*redisproc.Server
}

func slotOf(node int) int { return script.Namespace("quorate").Slot(node, shards) }

func startShardedCluster(t *testing.T, replicas int) *shardedCluster {
	t.Helper()
	const nodeTimeout = "5000" // in ms; a stall must not start a failover
	start := func() *redisproc.Server {
		return redisproc.Start(t, "--cluster-enabled", "yes", "--cluster-node-timeout", nodeTimeout,
			"--cluster-require-full-coverage", "no", "--cluster-allow-replica-migration", "no",
			"--repl-diskless-sync-delay", "0")
	}
	c := &shardedCluster{t: t}
	for range shards + 1 {
		c.primaries = append(c.primaries, start())
	}
	for range replicas {
		c.replicas = append(c.replicas, start())
	}
	c.assignSlots()
	c.introduce()
	for i, replica := range c.replicas {
		id := c.idOf(c.primaries[i])
		site.Eventually(t, "the replica follows", func() error {
			return replica.Admin().ClusterReplicate(t.Context(), id).Err()
		})
	}
	for _, replica := range c.replicas {
		awaitInfo(t, replica.Admin(), "replication", "master_link_status", "up")
	}
	for _, server := range c.servers() {
		c.awaitTopology(server)
		c.addUser(server, "app", shardRules)
		c.addUser(server, "client", shardRules+" "+clusterClientRules)
	}
	return c
}

func (c *shardedCluster) servers() []*redisproc.Server { return slices.Concat(c.primaries, c.replicas) }

func (c *shardedCluster) do(server *redisproc.Server, command ...any) {
	c.t.Helper()
	site.Must(c.t, server.Admin().Do(c.t.Context(), command...).Err())
}

func (c *shardedCluster) idOf(server *redisproc.Server) string {
	return site.Value(server.Admin().ClusterMyID(c.t.Context()).Result())(c.t)
}

// assignSlots divides the slots into thirds, as redis-cli does.
func (c *shardedCluster) assignSlots() {
	for node := range shards {
		third := slotOf(node) * shards / 16384
		first := (third*16384 + shards - 1) / shards
		last := ((third+1)*16384+shards-1)/shards - 1
		site.Must(c.t, c.primaries[node].Admin().ClusterAddSlotsRange(c.t.Context(), first, last).Err())
	}
}

func (c *shardedCluster) introduce() {
	for i, server := range c.servers() {
		c.do(server, "CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	for i, server := range c.servers() {
		for _, other := range c.servers()[:i] {
			c.do(server, "CLUSTER", "MEET", "127.0.0.1", portOf(other.Addr()))
		}
	}
}

func (c *shardedCluster) awaitTopology(server *redisproc.Server) {
	site.Eventually(c.t, "the server knows the Cluster", func() error {
		info := server.Admin().ClusterInfo(c.t.Context()).Val()
		nodes, err := server.Admin().ClusterNodes(c.t.Context()).Result()
		isUp := strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384")
		knowsAll := strings.Count(nodes, " connected") == len(c.servers()) && !strings.Contains(nodes, "handshake")
		// Gossip can name a replica without its primary, which then ignores its request for a failover.
		knowsReplicas := len(replicaOfPrimary.FindAllString(nodes, -1)) == len(c.replicas)
		return cmp.Or(err, unless(isUp && knowsAll && knowsReplicas, "%s%s", info, nodes))
	})
}

func (c *shardedCluster) addUser(server *redisproc.Server, name, furtherRules string) {
	command := []any{"ACL", "SETUSER", name, "reset", "resetchannels", "on", ">" + secret}
	for _, rule := range slices.Concat(documentedRules(), strings.Fields(furtherRules)) {
		command = append(command, rule)
	}
	c.do(server, command...)
}

// byURL lists a single seed, which is the primary of the first node.
func (c *shardedCluster) byURL() node.Config {
	url := "redis+cluster://app:" + secret + "@" + c.primaries[0].Addr()
	return node.Config{Addrs: []string{url}, Shards: shards, Lease: steadyLease}
}

func (c *shardedCluster) byClient() node.Config {
	client := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:    []string{c.primaries[1].Addr()},
		Username: "client",
		Password: secret,
		PoolSize: largePool,

		// Or it would try CLIENT, which it can do without.
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	return node.Config{Clients: []redis.UniversalClient{closeLater(c.t, client)}, Shards: shards, Lease: steadyLease}
}

// failOver has a node's replica take over from its running primary. The OK of CLUSTER FAILOVER
// only schedules that: Redis gives it up after five seconds, and does not try again.
func (c *shardedCluster) failOver(node int) {
	c.t.Helper()
	const attemptTime = 6 * time.Second // a new request would cancel the last
	replica := c.replicas[node].Admin()
	var askedAt time.Time
	var refusal error
	site.Eventually(c.t, "the replica takes over", func() error {
		if infoField(c.t, replica, "replication", "role") == "master" {
			return nil
		}
		if time.Since(askedAt) > attemptTime {
			askedAt = time.Now()
			refusal = replica.ClusterFailover(c.t.Context()).Err()
		}
		return cmp.Or(refusal, errors.New(c.primaries[node].Admin().ClusterNodes(c.t.Context()).Val()))
	})
}

// beginMove opens the move of a node's slot.
func (c *shardedCluster) beginMove(node int, from, to *redisproc.Server) {
	c.do(to, "CLUSTER", "SETSLOT", slotOf(node), "IMPORTING", c.idOf(from))
	c.do(from, "CLUSTER", "SETSLOT", slotOf(node), "MIGRATING", c.idOf(to))
}

// move takes a node's slot to another primary, one key at a time.
func (c *shardedCluster) move(node int, from, to *redisproc.Server) {
	c.t.Helper()
	ctx := c.t.Context()
	c.beginMove(node, from, to)
	for {
		keys := site.Value(from.Admin().ClusterGetKeysInSlot(ctx, slotOf(node), 1).Result())(c.t)
		if len(keys) == 0 {
			break
		}
		site.Must(c.t, from.Admin().Migrate(ctx, "127.0.0.1", portOf(to.Addr()), keys[0], 0, site.Timeout).Err())
	}
	id := c.idOf(to)
	c.do(to, "CLUSTER", "SETSLOT", slotOf(node), "NODE", id)
	for _, server := range c.primaries {
		c.do(server, "CLUSTER", "SETSLOT", slotOf(node), "NODE", id)
	}
}

func (c *shardedCluster) wantNoDenials() {
	c.t.Helper()
	for _, server := range c.servers() {
		for _, denial := range server.Admin().ACLLog(c.t.Context(), 100).Val() { // none from one that was killed
			c.t.Errorf("%s was denied the %s %s", denial.Username, denial.Reason, denial.Object)
		}
	}
}
