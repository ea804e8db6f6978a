package release

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// asReleasedUser runs the released ACL line on every node, and returns cfg with
// that user. A denial fails the test, also one that the library swallows.
func asReleasedUser(t *testing.T, c proptest.Cluster, cfg node.Config) node.Config {
	t.Helper()
	var setUser []any
	for word := range strings.FieldsSeq(string(site.Value(os.ReadFile(released + "acl.txt"))(t))) {
		setUser = append(setUser, word)
	}
	for i := range c.Addrs() {
		site.Must(t, c.Admin(i).Do(t.Context(), setUser...).Err())
		t.Cleanup(func() {
			for _, denial := range site.Value(c.Admin(i).ACLLog(context.Background(), 100).Result())(t) {
				t.Errorf("node %d denied the %s %s", i, denial.Reason, denial.Object)
			}
		})
	}
	cfg.Username = "quorate"
	cfg.Password = "PASSWORD"
	return cfg
}

// The tests of the dump add the rest of the latch's calls, and restarts.
func TestReleasedACLAllowsEverything(t *testing.T) {
	t.Parallel()
	ctx := site.Within(t, 2*site.Timeout) // for two quarantines and more
	c := proptest.Undeclared(site.New(t, site.Options{Nodes: 4, Real: true}))
	cfg := asReleasedUser(t, c, node.Config{Lease: 2 * time.Second})
	var addrs []string
	for _, addr := range c.Addrs() {
		addrs = append(addrs, "redis://"+addr+"/1")
	}
	cfg.Addrs = addrs[:3]

	site.Must(t, node.Init(ctx, cfg))
	g := connect(t, cfg)
	rival := connect(t, cfg)
	useLocks(t, g, rival)
	kept := site.Value(latch.NewNamed(ctx, g, "kept", aAndB, latch.WithTTL(latch.Forever)))(t)
	site.Must(t, kept.Arrive(ctx, "a"))
	leaveLatchToTheSweep(t, g)

	// A full node still takes reads.
	site.Must(t, c.Admin(0).ConfigSet(ctx, "maxmemory", "1").Err())
	site.Value(kept.Count(ctx))(t)
	awaitStatus(t, g, "node 0 is out of service", firstOutOfService)
	site.Must(t, c.Admin(0).ConfigSet(ctx, "maxmemory", "0").Err())
	awaitFullService(t, g)

	// A replacement takes a quarantine and a catch-up, and lasts through a sweep.
	site.Must(t, rival.Close())
	site.Must(t, g.Close())
	cfg.Addrs = []string{addrs[0], addrs[1], addrs[3]}
	g = connect(t, cfg)
	awaitFullService(t, g)

	c.Flush(0)
	awaitStatus(t, g, "node 0 is out of service", firstOutOfService)
	awaitFullService(t, g)

	kept = site.Value(latch.Attach(ctx, g, "kept"))(t)
	site.Must(t, site.Value(latch.Attach(ctx, connect(t, cfg), "kept"))(t).Arrive(ctx, "b"))
	site.Must(t, kept.Wait(ctx))
	next := site.Value(kept.Reset(ctx))(t)
	site.Must(t, next.Abort(ctx, "enough"))
	site.Must(t, next.Delete(ctx))
}

// leaveLatchToTheSweep abandons a latch with one arrival. Its ttl is so short that it
// may expire before that arrival, and is then made anew.
func leaveLatchToTheSweep(t *testing.T, g *node.Group) {
	t.Helper()
	ctx := site.Context(t)
	site.Eventually(t, "a short-lived latch takes an arrival", func() error {
		swept, err := latch.New(ctx, g, "swept", 2, latch.WithTTL(100*time.Millisecond))
		if err == nil {
			err = swept.CountDown(ctx)
			site.Must(t, swept.Close())
		}
		if !errors.Is(err, latch.ErrExpired) {
			site.Must(t, err)
		}
		return err
	})
}

func firstOutOfService(status node.Status) bool { return !status.Nodes[0].InService }

func useLocks(t *testing.T, g, rival *node.Group) {
	t.Helper()
	ctx := site.Context(t)
	lock := rwlock.New(g, "name")
	held := site.Value(lock.RLock(ctx))(t)
	site.Must(t, held.TryUpgrade(ctx))
	site.Value(held.Token(ctx))(t)
	site.Must(t, held.Downgrade(ctx))
	for _, err := range rwlock.List(ctx, rival) {
		site.Must(t, err)
	}
	site.Value(rwlock.New(rival, "name").Revoke(ctx))(t)
	site.Must(t, rwlock.New(rival, "name").Do(ctx, func(context.Context) error { return nil }))
	site.Receive(t, "the revoked lease ends", held.Done())
}
