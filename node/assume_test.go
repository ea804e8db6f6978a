package node_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

const withoutINFO = `if command[1] == 'INFO' then return {err = 'ERR This Redis command is not allowed from script'} end`

// lookAlike answers INFO with the given fields of its server section, and an id that never changes.
func lookAlike(role string, fields ...string) string {
	server := `redis_version:7.4.0\r\n` + strings.Join(fields, `\r\n`) + `\r\n`
	replication := `role:` + role + `\r\nmaster_replid:` + strings.Repeat("c", 40) + `\r\n`
	return `if command[1] == 'INFO' then return command[2] == 'server' and '` + server + `' or '` + replication + `' end`
}

// mockedConfig is that of a new process, to which every node behaves as intercept says.
func mockedConfig(s *site.Site, intercept string) (node.Config, *proptest.Client) {
	host := s.NewClient()
	clients := host.RedisClients()
	for _, client := range clients {
		client.AddHook(mockServer(intercept))
	}
	return node.Config{Clients: clients, Lease: lease, AssumeNoRollback: true}, host
}

// Checks: server/id-is-believed-only-if-known
func TestG5IdOfAnUnknownServerIsNotBelieved(t *testing.T) {
	type server struct{ intercept, named string }
	inBubbles(t, map[string]server{
		"Dragonfly":      {intercept: lookAlike("master", "dragonfly_version:df-v1.30.0"), named: "dragonfly"},
		"a newcomer":     {intercept: lookAlike("master", "server_name:other"), named: "other"},
		"active replica": {intercept: lookAlike("active-replica"), named: "other primaries"},
	}, func(t *testing.T, c server) {
		cfg, _ := mockedConfig(emptyNodes(t, 3), c.intercept)
		cfg.AssumeNoRollback = false
		wantUnfit(t, cfg, c.named)
		cfg.AssumeNoRollback = true
		useEverything(t, cfg)
	})
}

// Checks: server/scripts-must-be-atomic
func TestG5ServerWhoseScriptsAreNotAtomicIsErrConfig(t *testing.T) {
	inBubbles(t, map[string]bool{"by default": false, "with AssumeNoRollback": true}, func(t *testing.T, assume bool) {
		cfg, _ := mockedConfig(emptyNodes(t, 1), lookAlike("master", "garnet_version:1.0.0", "server_name:garnet"))
		cfg.AssumeNoRollback = assume
		wantError(t, refusal(t, cfg), node.ErrConfig, "not atomic")
	})
}

func TestG5EmptyRestartIsSafeWithoutAReplicationId(t *testing.T) {
	inBubblesOfEachSize(t, map[string]string{
		"no INFO":     withoutINFO,
		"constant id": lookAlike("master", "dragonfly_version:df-v1.30.0"),
	}, func(t *testing.T, nodes int, intercept string) {
		s := emptyNodes(t, nodes)
		cfg, host := mockedConfig(s, intercept)
		held := site.Value(rwlock.New(connect(t, cfg), "a").Lock(site.Context(t)))(t)
		host.Pause()
		defer host.Resume()
		firstNodes(s, nodes, (*site.Site).Restart)

		cfg, _ = mockedConfig(s, intercept)
		site.Value(rwlock.New(connect(t, cfg), "a").Lock(site.Context(t)))(t)
		if time.Now().Before(held.Deadline()) {
			t.Error("the lock has two holders")
		}
	})
}

func TestG5AssumeNoRollbackStillUsesAGoodId(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: lease}, func(t *testing.T, s *site.Site) {
		// A client that cannot see the ids comes first, and stays.
		cfg, _ := mockedConfig(undeclared(s), withoutINFO)
		withoutIds := connect(t, cfg)
		assume := func(cfg *node.Config) { cfg.AssumeNoRollback = true }
		p := joinInService(s, assume)
		awaitService(t, withoutIds)
		p.Leave()
		site.Must(t, withoutIds.Close())

		s.Snapshot(0)
		s.RestartStale(0)
		awaitNode(t, s.Join(assume).Group, 0, quarantined)
	})
}

func TestG6ServerWithoutAnIdListedTwiceIsErrConfig(t *testing.T) {
	t.Parallel()
	first := redisproc.Start(t, "--rename-command", "INFO", "").Addr()
	second := redisproc.Start(t).Addr()
	servers := map[string]string{"a:1": first, "alias:1": first, "b:1": second}
	cfg := node.Config{Addrs: []string{"a:1", "alias:1", "b:1"}, AssumeNoRollback: true}
	cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, servers[addr])
	}
	wantError(t, refusal(t, cfg), node.ErrConfig, "listed twice")
}

func TestRealServersWithoutAReplicationId(t *testing.T) {
	without := func(commands ...string) func(*testing.T) string {
		var args []string
		for _, command := range commands {
			args = append(args, "--rename-command", command, "")
		}
		return func(t *testing.T) string { return redisproc.Start(t, args...).Addr() }
	}
	inParallel(t, map[string]func(*testing.T) string{
		"miniredis":                  func(t *testing.T) string { return miniredis.RunT(t).Addr() },
		"Redis without INFO":         without("INFO"),
		"Redis without INFO or TIME": without("INFO", "TIME"),
	}, func(t *testing.T, start func(*testing.T) string) {
		cfg := node.Config{Addrs: []string{start(t), start(t), start(t)}, AssumeNoRollback: true}
		useEverything(t, cfg)
	})
}

func TestClockFromATTLIsRightAndLeavesNone(t *testing.T) {
	t.Parallel()
	ctx := site.Context(t)
	server := redisproc.Start(t, "--rename-command", "TIME", "")
	cfg := node.Config{Addrs: []string{server.Addr()}, AssumeNoRollback: true}
	began := time.Now().Truncate(time.Millisecond)
	mustInit(t, cfg)
	held := site.Value(rwlock.New(connect(t, cfg), "a").Lock(ctx))(t)
	clock := time.UnixMicro(int64(site.Value(held.Token(ctx))(t)))
	if clock.Before(began) || clock.After(time.Now().Add(time.Millisecond)) {
		t.Errorf("the token shows the time %v", clock)
	}
	site.Equal(t, "the TTL", site.Value(server.Admin().PTTL(ctx, hashKey).Result())(t), -1)

	cfg.Addrs[0] = redisproc.Start(t, "--rename-command", "TIME", "", "--rename-command", "PERSIST", "").Addr()
	wantError(t, refusal(t, cfg), node.ErrConfig, "TIME", "PERSIST")
}

func TestServerWithoutSUBSCRIBEWorksWithAWarning(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t, "--rename-command", "SUBSCRIBE", "", "--rename-command", "PUBLISH", "")
	cfg := node.Config{Addrs: []string{server.Addr()}}
	useEverything(t, cfg)

	var log logbook
	log.attach(&cfg)
	warnings := status(t, connect(t, cfg)).Nodes[0].Warnings
	if !strings.Contains(strings.Join(warnings, "\n"), "SUBSCRIBE") {
		t.Errorf("the warnings are %q", warnings)
	}
	log.awaitRecord(t, "WARN", "waiters will poll", "no SUBSCRIBE")
}

// useEverything starts a namespace, hands a lock from one group to another, and opens a latch.
func useEverything(t *testing.T, cfg node.Config) {
	t.Helper()
	ctx := site.Context(t)
	mustInit(t, cfg)
	g := connect(t, cfg)
	rival := connect(t, cfg)
	awaitService(t, g)

	held := site.Value(rwlock.New(g, "a").Lock(ctx))(t)
	token := site.Value(held.Token(ctx))(t)
	site.WantError(t, site.ErrorOf(rwlock.New(rival, "a").TryRLock(ctx)), rwlock.ErrBusy)
	handedOff := background(t, func() error {
		next, err := rwlock.New(rival, "a").Lock(ctx)
		if err != nil {
			return err
		}
		nextToken, err := next.Token(ctx)
		return errors.Join(err, unless(nextToken > token, "token %d follows %d", nextToken, token), next.Unlock(ctx))
	})
	site.Eventually(t, "the rival waits", func() bool {
		return len(site.Value(rwlock.New(g, "a").Inspect(ctx))(t).Waiters) == 1
	})
	site.Must(t, held.Unlock(ctx))
	site.Must(t, handedOff())

	l := site.Value(latch.NewNamed(ctx, g, "b", []string{"x", "y"}))(t)
	watched := site.Value(latch.Attach(ctx, rival, "b"))(t)
	opened := background(t, func() error { return watched.Wait(ctx) })
	site.Must(t, l.Arrive(ctx, "x"))
	site.Equal(t, "the arrivals to go", site.Value(watched.Count(ctx))(t), 1)
	site.Must(t, l.Arrive(ctx, "y"))
	site.Must(t, opened())
	site.Must(t, l.Delete(ctx))
}
