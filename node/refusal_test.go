package node_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// A writeFault makes a server refuse writes, and returns what undoes that.
type writeFault func(*testing.T, *redis.Client) (undo func())

func setting(name, sick, well string) writeFault {
	return func(t *testing.T, admin *redis.Client) func() {
		site.Must(t, admin.ConfigSet(t.Context(), name, sick).Err())
		return func() { site.Must(t, admin.ConfigSet(t.Context(), name, well).Err()) }
	}
}

// writeFaults is keyed by the server's word for each.
var writeFaults = map[string]writeFault{
	"OOM": setting("maxmemory", "1", "0"),
	"READONLY": func(t *testing.T, admin *redis.Client) func() {
		site.Must(t, admin.Do(t.Context(), "REPLICAOF", "127.0.0.1", reservePort(t)).Err())
		return func() { promote(t, admin) }
	},
	"MISCONF": func(t *testing.T, admin *redis.Client) func() {
		dir := site.Value(admin.ConfigGet(t.Context(), "dir").Result())(t)["dir"]
		site.Must(t, os.Mkdir(filepath.Join(dir, "dump.rdb"), 0o700)) // in the snapshot's way
		site.Must(t, admin.BgSave(t.Context()).Err())
		awaitInfo(t, admin, "persistence", "rdb_last_bgsave_status", "err")
		return setting("save", "3600 1", "")(t, admin)
	},
}

func TestG3NodesThatRefuseWrites(t *testing.T) {
	inParallel(t, writeFaults, func(t *testing.T, inject writeFault) {
		word := path.Base(t.Name())
		s := site.New(t, site.Options{Lease: steadyLease, Real: true})
		g := joinInService(s).Group
		rival := joinInService(s).Group
		work := startWork(t, g)
		awaitGrant(t, s, workName, 0, 1, 2)

		undoFirst := inject(t, s.Admin(0))
		site.Must(t, usable(site.Context(t), g, "one is sick"))
		time.Sleep(steadyLease) // so that the lease rests on the other two
		work.finish(t, rival)
		n := status(t, g).Nodes[0]
		if n.InService || !n.Reachable || !strings.Contains(fmt.Sprint(n.Err), word) {
			t.Errorf("the sick node shows as %+v", n)
		}

		l := site.Value(latch.New(site.Context(t), g, "gate", 1))(t)
		undoSecond := inject(t, s.Admin(1))
		m := rwlock.New(g, "two are sick")
		wantError(t, site.ErrorOf(m.TryLock(site.Context(t))), node.ErrNoQuorum, word, s.Addrs()[0], s.Addrs()[1])
		wantError(t, l.CountDown(site.Within(t, time.Second)), node.ErrNoQuorum, word, s.Addrs()[0], s.Addrs()[1])

		ctx := site.Context(t)
		locking := background(t, func() error { return cycle(ctx, m) })
		undoFirst()
		undoSecond()
		site.Must(t, locking())
		site.Must(t, l.CountDown(ctx))
		site.Must(t, l.Wait(ctx))
		awaitService(t, g)
	})
}

func TestL7ReleaseGetsThroughToFullNodes(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	g := joinInService(s, proptest.WithLease(longLease)).Group
	held := site.Value(rwlock.New(g, "name").Lock(site.Context(t)))(t)
	everywhere(t, s, "CONFIG", "SET", "maxmemory", "1")
	site.Must(t, held.Unlock(site.Context(t)))
	everywhere(t, s, "CONFIG", "SET", "maxmemory", "0")
	site.Must(t, cycle(site.Context(t), rwlock.New(g, "name")))
}

func TestL2ScriptFlushGoesUnnoticed(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		g := joinInService(s).Group
		rival := joinInService(s).Group
		work := startWork(t, g)
		everywhere(t, s, "SCRIPT", "FLUSH")
		wantCount(t, work.latch, 2)
		time.Sleep(shortLease) // so that the lease rests on renewals after the flush
		everywhere(t, s, "SCRIPT", "FLUSH")
		work.finish(t, rival)
	})
}

// overfill writes several times as much as each node may hold, in keys with a TTL.
func overfill(t *testing.T, s *site.Site) {
	t.Helper()
	filler := strings.Repeat("x", 16<<10)
	for batch := range 30 {
		for i := range s.Addrs() {
			writes := s.Admin(i).Pipeline()
			for key := range 20 {
				writes.Set(t.Context(), fmt.Sprintf("filler:%d:%d", batch, key), filler, time.Hour)
			}
			site.Value(writes.Exec(t.Context()))(t)
		}
	}
	for i := range s.Addrs() {
		if infoField(t, s.Admin(i), "stats", "evicted_keys") == "0" {
			t.Fatalf("node %d has evicted nothing", i)
		}
	}
}

func TestG5VolatileEvictionTakesNothing(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true,
		ServerArgs: []string{"--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru"}})
	g := joinInService(s).Group
	rival := joinInService(s).Group
	work := startWork(t, g)
	overfill(t, s)
	work.finish(t, rival)
}

func TestG5EvictionOfAnyKeyNeverGivesTwoHolders(t *testing.T) {
	// LRU spares the busy hash, so only the random policy is sure to take it.
	inParallel(t, map[string]string{"lru": "allkeys-lru", "random": "allkeys-random"}, func(t *testing.T, policy string) {
		s := site.New(t, site.Options{Lease: shortLease, Real: true,
			ServerArgs: []string{"--maxmemory", "4mb", "--maxmemory-policy", policy}})
		a := joinInService(s).Group
		b := joinInService(s).Group
		l := site.Value(latch.New(site.Context(t), a, "gate", 2))(t)
		site.Must(t, l.Arrive(site.Context(t), "only"))
		game := startContest(t, a, b)
		game.awaitTurns(t)
		overfill(t, s)
		game.awaitTurns(t)
		select {
		case <-l.Done():
			t.Error("A1: the latch opened")
		default:
		}
	})
}
