package node_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

func TestUnixSockets(t *testing.T) {
	t.Parallel()
	dir := shortTempDir(t)
	var paths []string
	for i := range 3 {
		paths = append(paths, filepath.Join(dir, strconv.Itoa(i)+".sock"))
		redisproc.Start(t, "--unixsocket", paths[i])
	}
	mustInit(t, node.Config{Addrs: paths})
	startWork(t, connect(t, node.Config{Addrs: paths})).finish(t, connect(t, node.Config{Addrs: withScheme("unix", paths)}))
}

func TestAnotherDatabase(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	setUser(t, s, documentedRules()...)
	inDatabase := func(number string) node.Config {
		cfg := userConfig(s)
		for i, addr := range cfg.Addrs {
			cfg.Addrs[i] = "redis://" + addr + "/" + number
		}
		return cfg
	}
	work := startWork(t, connect(t, inDatabase("5")))
	keys := site.Value(s.Admin(0).DBSize(t.Context()).Result())(t)
	if keys != 0 {
		t.Errorf("database 0 has %d keys", keys)
	}

	// Databases share their channels, so the opening of a namesake is heard here too.
	ctx := site.Context(t)
	site.Must(t, usable(ctx, connect(t, inDatabase("6")), workName))
	work.finish(t, connect(t, inDatabase("5")))

	wantError(t, refusal(t, inDatabase("99")), node.ErrConfig, "database")
}

// With a lease of an hour, the hand-off can only come by a push.
func TestBothProtocols(t *testing.T) {
	inParallel(t, map[string]int{"RESP2": 2, "RESP3": 3}, func(t *testing.T, protocol int) {
		s := site.New(t, site.Options{Real: true})
		byURL := node.Config{Lease: longLease}
		byClient := node.Config{}
		for _, addr := range s.Addrs() {
			byURL.Addrs = append(byURL.Addrs, fmt.Sprintf("redis://%s?protocol=%d", addr, protocol))
			byClient.Clients = append(byClient.Clients,
				closeLater(t, redis.NewClient(&redis.Options{Addr: addr, Protocol: protocol})))
		}
		a := connect(t, byURL)
		b := connect(t, byClient)
		startWork(t, a).finish(t, b)
		startContest(t, a, b).awaitTurns(t)

		for line := range strings.Lines(site.Value(s.Admin(0).ClientList(t.Context()).Result())(t)) {
			told := strings.Contains(line, " resp=") // from Redis 7 on
			if told && strings.Contains(line, "cmd=eval") && !strings.Contains(line, fmt.Sprint(" resp=", protocol)) {
				t.Errorf("a connection speaks the other protocol: %s", line)
			}
		}
	})
}

func TestG3SentinelAsANodeIsNamed(t *testing.T) {
	t.Parallel()
	addr := startSentinelSet(t).sentinel
	for name, cfg := range map[string]node.Config{
		"address":  {Addrs: []string{addr}},
		"database": {Addrs: []string{"redis://" + addr + "/1"}},
		"client":   {Clients: []redis.UniversalClient{closeLater(t, redis.NewClient(&redis.Options{Addr: addr}))}},
		"cluster client": {
			Clients: []redis.UniversalClient{closeLater(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}}))},
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantError(t, refusal(t, cfg), node.ErrConfig, "is a Sentinel", "NewFailoverClient")
		})
	}

	err := refusal(t, node.Config{Addrs: []string{redisproc.Start(t, "--rename-command", "EVALSHA", "").Addr()}})
	wantError(t, err, node.ErrConfig, "renamed")
	if strings.Contains(err.Error(), "Sentinel") {
		t.Errorf("a Redis server is taken for a Sentinel: %v", err)
	}
}

func TestG3ClusterNodeInAddrsIsErrConfig(t *testing.T) {
	t.Parallel()
	wantError(t, refusal(t, node.Config{Addrs: []string{startRedisCluster(t).otherShard.Addr()}}), node.ErrConfig,
		"redis+cluster://", "Clients")
}
