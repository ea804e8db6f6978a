package node_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// A commandHook is a go-redis hook around each command.
type commandHook func(cmd redis.Cmder, next func() error) error

func (commandHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (commandHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h commandHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return h(cmd, func() error { return next(ctx, cmd) })
	}
}

// scriptHook returns a hook around the script's calls alone.
func scriptHook(hook commandHook) commandHook {
	return func(cmd redis.Cmder, next func() error) error {
		if strings.HasPrefix(cmd.Name(), "eval") {
			return hook(cmd, next)
		}
		return next()
	}
}

// connectThrough connects a group whose only node is a client of the caller's.
func connectThrough(host *proptest.Client, client redis.UniversalClient, adjust ...adjustment) *node.Group {
	only := func(cfg *node.Config) { *cfg = node.Config{Clients: []redis.UniversalClient{client}} }
	return host.Connect(append([]adjustment{only}, adjust...)...)
}

// newTimelessClient returns a client that waits for a reply for ever.
func newTimelessClient(t *testing.T, host *proptest.Client, addr string) redis.UniversalClient {
	return closeLater(t, redis.NewClient(&redis.Options{
		Addr: addr, Dialer: host.Dial, ReadTimeout: -1, PoolSize: 256, PipelinePoolSize: -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}))
}

// wantTimeout requires that the group's only node is reported as soon as one of Addrs would be.
func wantTimeout(t *testing.T, g *node.Group, records *logbook) {
	t.Helper()
	began := time.Now()
	wantError(t, site.ErrorOf(rwlock.New(g, "a").TryLock(t.Context())), node.ErrNoQuorum)
	time.Sleep(time.Until(began.Add(quorum.Timeout + time.Millisecond)))
	if len(records.matching("node is down", "timeout")) == 0 {
		t.Errorf("after %v the log has only %q", time.Since(began), records.all())
	}
}

func TestHungNodeBehindACallersClient(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
		host := s.NewClient()
		client := newTimelessClient(t, host, s.Addrs()[0])
		var running, most atomic.Int32
		client.AddHook(scriptHook(func(_ redis.Cmder, next func() error) error {
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			return next()
		}))
		var records logbook
		g := connectThrough(host, client, records.attach)
		site.Must(t, usable(site.Context(t), g, "before"))

		host.Link(0).StallReplies()
		wantTimeout(t, g, &records)
		time.Sleep(2 * time.Minute)
		host.Link(0).Heal()
		site.Must(t, usable(site.Context(t), g, "after"))
		if most.Load() > 3 {
			t.Errorf("%d calls were under way at once", most.Load())
		}
	})
}

// The kernel of a frozen server still accepts connections.
func TestFrozenPrimaryBehindSentinelAndClusterClients(t *testing.T) {
	inParallel(t, map[string]func(*testing.T) (redis.UniversalClient, func() error){
		"Sentinel": func(t *testing.T) (redis.UniversalClient, func() error) {
			s := startSentinelSet(t)
			return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{s.sentinel},
				ReadTimeout: -1}), s.primary.Pause
		},
		"Cluster": func(t *testing.T) (redis.UniversalClient, func() error) {
			c := startRedisCluster(t)
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.otherShard.Addr()}, ReadTimeout: -1}),
				c.primary.Pause
		},
	}, func(t *testing.T, start func(*testing.T) (redis.UniversalClient, func() error)) {
		client, freeze := start(t)
		var changes journal[error]
		cfg := node.Config{Clients: []redis.UniversalClient{closeLater(t, client)}, Lease: shortLease}
		mustInit(t, cfg)
		cfg.Observer.NodeChanged = func(_ string, err error) { changes.add(err) }
		awaitService(t, connect(t, cfg))
		site.Must(t, freeze())
		site.Eventually(t, "the observer is told of the timeout", func() error {
			told := fmt.Sprint(changes.all())
			return unless(strings.Contains(told, "no answer from the client in 1.5s"), "the node's changes are %s", told)
		})
	})
}

func TestStalledHooksPileUpOnlySoFar(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
		host := s.NewClient()
		client := host.RedisClients()[0]
		var stalling atomic.Bool
		var stalled atomic.Int32
		resume := make(chan struct{})
		client.AddHook(scriptHook(func(_ redis.Cmder, next func() error) error {
			if stalling.Load() {
				stalled.Add(1)
				<-resume
			}
			return next()
		}))
		var records logbook
		g := connectThrough(host, client, records.attach)
		stalling.Store(true)
		wantTimeout(t, g, &records)
		time.Sleep(2 * time.Minute)
		if stalled.Load() > 32 {
			t.Errorf("%d calls are stalled", stalled.Load())
		}
		close(resume)
		site.Must(t, usable(site.Context(t), g, "after"))
	})
}

func TestPanicOfAHookIsAFailureOfTheNode(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
		host := s.NewClient()
		client := host.RedisClients()[0]
		var broken atomic.Bool
		client.AddHook(scriptHook(func(_ redis.Cmder, next func() error) error {
			if broken.Load() {
				panic("a bug in the hook")
			}
			return next()
		}))
		g := connectThrough(host, client)
		broken.Store(true)
		wantError(t, site.ErrorOf(rwlock.New(g, "a").Inspect(t.Context())), node.ErrNoQuorum, "a bug in the hook")
		broken.Store(false)
		site.Must(t, usable(site.Context(t), g, "after"))
	})
}

func TestHooksMayKeepAndRewriteTheArguments(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
		host := s.NewClient()
		client := host.RedisClients()[0]
		type seenCall struct {
			args []any
			text string
		}
		var seen journal[seenCall]
		client.AddHook(scriptHook(func(cmd redis.Cmder, next func() error) error {
			if !cmd.NoRetry() {
				t.Error("go-redis may resend the script")
			}
			err := next()
			cmd.Args()[0] = "rewritten"
			seen.add(seenCall{args: cmd.Args(), text: fmt.Sprint(cmd.Args())})
			return err
		}))
		g := connectThrough(host, client)
		site.Must(t, usable(site.Context(t), g, "a"))
		site.Must(t, g.Close())
		for _, s := range seen.await(t, 3) {
			now := fmt.Sprint(s.args)
			if now != s.text {
				t.Fatalf("the arguments %.200s have become %.200s", s.text, now)
			}
			for _, arg := range s.args {
				switch arg.(type) {
				case string, int, int64:
				default:
					t.Fatalf("an argument is a %T", arg)
				}
			}
		}
	})
}

func TestDialThatIgnoresItsContext(t *testing.T) {
	site.Run(t, site.Options{Lease: lease}, func(t *testing.T, s *site.Site) {
		host := s.NewClient()
		var stalling atomic.Bool
		resume := make(chan struct{})
		g := host.Connect(func(cfg *node.Config) {
			cfg.Dial = func(_ context.Context, network, addr string) (net.Conn, error) {
				if stalling.Load() {
					<-resume
				}
				return host.Dial(context.Background(), network, addr)
			}
		})
		stalling.Store(true)
		host.Link(0).Cut()
		host.Link(0).Heal()
		time.Sleep(time.Minute)

		closed := make(chan error, 1)
		go func() { closed <- g.Close() }()
		select {
		case err := <-closed:
			site.Must(t, err)
		case <-time.After(time.Second):
			t.Error("Close waits for Dial")
		}
		close(resume)
		time.Sleep(time.Second)
		open := host.OpenSockets()
		if open != 0 {
			t.Errorf("%d late connections are left open", open)
		}
	})
}

func TestCallbacksOfAConnectionMayStallOrPanic(t *testing.T) {
	t.Parallel()
	ours := newCredentials(t)
	addrs := ours.startTLS(t, "no")
	const timedOut = "1.5s"
	for words, misbehave := range map[string]func(){
		timedOut: func() { <-t.Context().Done() },
		"a bug":  func() { panic("a bug") },
	} {
		for _, cfg := range []node.Config{
			{Dial: func(context.Context, string, string) (net.Conn, error) { misbehave(); return nil, net.ErrClosed }},
			{TLS: &tls.Config{RootCAs: ours.roots, VerifyConnection: func(tls.ConnectionState) error { misbehave(); return nil }}},
		} {
			cfg.Addrs = addrs
			if words == timedOut { // which refusal would take for the machine's stall, and repeat
				wantError(t, site.ErrorOf(node.Connect(site.Context(t), cfg)), node.ErrNoQuorum, words)
				continue
			}
			wantError(t, refusal(t, cfg), node.ErrNoQuorum, words)
		}
	}
}
