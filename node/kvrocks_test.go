//go:build kvrocks

package node_test

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// A kvrocks is one server of that kind. `make compat` installs it, and runs these tests.
type kvrocks struct {
	port    *redisproc.Port
	args    []string
	process *exec.Cmd
}

func startKvrocks(t *testing.T, args ...string) *kvrocks {
	t.Helper()
	k := &kvrocks{port: site.Value(redisproc.ReservePort())(t), args: args}
	t.Cleanup(k.port.Release)
	k.startEmpty(t)
	return k
}

func (k *kvrocks) startEmpty(t *testing.T) {
	t.Helper()
	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(k.port.Number), "--dir", t.TempDir(), "--workers", "4"}
	binary := cmp.Or(os.Getenv("QUORATE_KVROCKS"), "kvrocks")
	process := exec.CommandContext(t.Context(), binary, append(args, k.args...)...)
	site.Must(t, process.Start())
	k.process = process
	t.Cleanup(func() { kill(process) })

	client := redis.NewClient(&redis.Options{Addr: k.port.Addr(), DialerRetries: 1, PoolSize: 1000})
	defer client.Close()
	site.Eventually(t, "Kvrocks answers", func() error { return client.Ping(t.Context()).Err() })
}

// kill does nothing to a process that has ended.
func kill(process *exec.Cmd) {
	_ = process.Process.Kill()
	_ = process.Wait()
}

func kvrocksConfig(servers ...*kvrocks) node.Config {
	cfg := node.Config{Lease: 3 * time.Second, AssumeNoRollback: true}
	for _, server := range servers {
		cfg.Addrs = append(cfg.Addrs, server.port.Addr())
	}
	return cfg
}

func TestKvrocksNeedsAssumeNoRollback(t *testing.T) {
	t.Parallel()
	wantUnfit(t, node.Config{Addrs: kvrocksConfig(startKvrocks(t)).Addrs}, "master_replid")
}

// With strict keys, Kvrocks runs scripts side by side, and locks only the keys that they declare.
func TestKvrocksExcludes(t *testing.T) {
	inParallel(t, map[string]string{"by default": "no", "strict keys": "yes"}, func(t *testing.T, strict string) {
		cfg := kvrocksConfig(startKvrocks(t, "--lua-strict-key-accessing", strict))
		useEverything(t, cfg)

		var holders atomic.Int32
		hold := func(context.Context) error {
			defer holders.Add(-1)
			together := holders.Add(1)
			time.Sleep(time.Millisecond)
			return unless(together == 1, "the lock has %d holders", together)
		}
		var workers sync.WaitGroup
		for range 8 {
			lock := rwlock.New(connect(t, cfg), "hot")
			workers.Go(func() {
				for range 50 {
					if err := lock.Do(site.Context(t), hold); err != nil {
						t.Error(err)
					}
				}
			})
		}
		workers.Wait()
	})
}

func TestKvrocksNodesRestartEmpty(t *testing.T) {
	t.Parallel()
	const latches = 600 // several pages of a scan
	ctx := site.Within(t, 3*site.Timeout)
	servers := []*kvrocks{startKvrocks(t), startKvrocks(t), startKvrocks(t)}
	cfg := kvrocksConfig(servers...)
	useEverything(t, cfg)
	g := connect(t, cfg)
	held := site.Value(rwlock.New(g, "held").Lock(ctx))(t)
	for i := range latches {
		l := site.Value(latch.New(ctx, g, strconv.Itoa(i), 2))(t)
		site.Must(t, l.Arrive(ctx, "a"))
		site.Must(t, l.Close())
	}

	for i, server := range servers {
		kill(server.process)
		server.startEmpty(t)
		awaitNode(t, g, i, quarantined)
		awaitService(t, g)
	}
	site.Must(t, held.Err())
	listed := 0
	for info, err := range latch.List(ctx, g) {
		site.Equal(t, "the arrivals", site.Value(info, err)(t).Arrived, 1)
		listed++
	}
	site.Equal(t, "the latches", listed, latches)
}
