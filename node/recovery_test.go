package node_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// A loss prepares node i, before there is anything to lose, and returns the
// function that makes it forget all that it has done since.
type loss func(t *testing.T, s *site.Site, i int) (forget func())

var simulatedLosses = map[string]loss{
	"restart empty": func(_ *testing.T, s *site.Site, i int) func() { return func() { s.Restart(i) } },
	"flush":         func(_ *testing.T, s *site.Site, i int) func() { return func() { s.Flush(i) } },
	"restart stale": func(_ *testing.T, s *site.Site, i int) func() {
		s.Snapshot(i)
		return func() { s.RestartStale(i) }
	},
	"hash evicted": func(t *testing.T, s *site.Site, i int) func() {
		return func() { site.Must(t, s.Admin(i).Del(t.Context(), hashKey).Err()) }
	},
}

// realLosses go through a real server's RDB file, and through its replication.
var realLosses = map[string]loss{
	"restart stale": simulatedLosses["restart stale"],
	// The process lives on, with its connections, its run_id and its scripts.
	"failover and back": func(t *testing.T, s *site.Site, i int) func() {
		standIn := redisproc.Start(t).Admin()
		follow(t, standIn, s.Admin(i))
		promote(t, standIn)
		return func() {
			follow(t, s.Admin(i), standIn)
			promote(t, s.Admin(i))
		}
	},
}

// forEachLoss runs a test on three nodes, for each way in which they can lose data.
func forEachLoss(t *testing.T, realLease time.Duration, test func(*testing.T, *site.Site, loss)) {
	t.Helper()
	t.Parallel()
	inBubbles(t, simulatedLosses, func(t *testing.T, prepare loss) {
		test(t, site.New(t, site.Options{Lease: shortLease}), prepare)
	})
	for name, prepare := range realLosses { // nested deeper, these long tests would start last
		t.Run("real, "+name, func(t *testing.T) {
			t.Parallel()
			test(t, site.New(t, site.Options{Real: true, Lease: realLease}), prepare)
		})
	}
}

// Redlock's hole: the holder has nodes 0 and 1, node 1 forgets, and a newcomer asks 1 and 2.
func TestG5NodeThatForgotAdmitsNoSecondHolder(t *testing.T) {
	forEachLoss(t, shortLease, func(t *testing.T, s *site.Site, prepare loss) {
		p := joinInService(s)
		forget := prepare(t, s, 1)
		awaitService(t, p.Group)
		p.Link(2).Cut()
		work := startWork(t, p.Group)
		p.Link(1).Cut()
		forget()

		rivalLinks := cutOff(s, 0)
		rival := s.JoinThrough(rivalLinks).Group
		ctx := site.Context(t)
		next := site.Value(rwlock.New(rival, workName).Lock(ctx))(t)
		wantError(t, work.held.Err(), rwlock.ErrLost)
		token := site.Value(next.Token(ctx))(t)
		if token <= work.token {
			t.Errorf("L6: token %d follows %d", token, work.token)
		}

		// Only node 0 still has the latch, so its absence elsewhere must prove nothing.
		wantError(t, site.ErrorOf(latch.Attach(ctx, rival, workName)), node.ErrNoQuorum, s.Addrs()[1])
		s.Heal()
		awaitService(t, rival)
		work.finishLatch(t, rival)
	})
}

func TestG5RollingWipeLosesNothing(t *testing.T) {
	forEachLoss(t, steadyLease, func(t *testing.T, s *site.Site, prepare loss) {
		g := joinInService(s).Group
		forget := []func(){prepare(t, s, 0), prepare(t, s, 1), prepare(t, s, 2)}
		awaitService(t, g)
		work := startWork(t, g)
		for i := range forget {
			awaitGrant(t, s, workName, 0, 1, 2)
			forget[i]()
			awaitService(t, g)
		}
		rival := joinInService(s).Group
		work.finish(t, rival)
	})
}

func TestG5EvictedArrivalsAreRestored(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		g := joinInService(s).Group
		work := startWork(t, g)
		for i := range s.Addrs() {
			site.Must(t, s.Admin(i).Del(t.Context(), awaitSet(t, s.Admin(i), workName)).Err())
			awaitNode(t, g, i, quarantined)
			wantCount(t, work.latch, 2)
			awaitService(t, g)
		}
		rival := joinInService(s).Group
		work.finish(t, rival)
	})
}

// awaitSet returns the key under which a node keeps a latch's arrivals.
func awaitSet(t *testing.T, admin *redis.Client, name string) string {
	t.Helper()
	var keys []string
	site.Eventually(t, "the node has the set", func() error {
		keys = admin.Keys(t.Context(), "{quorate}:set:*:"+name).Val()
		return unless(len(keys) == 1, "the sets of %s are %q", name, keys)
	})
	return keys[0]
}

// The group that does the repair has no handle on any latch.
func TestG5AnyGroupCatchesANodeUp(t *testing.T) {
	t.Parallel()
	const latches = script.MaxPage + 50
	s := site.New(t, site.Options{Lease: shortLease, Real: true})
	author := joinInService(s)
	author.Link(2).Cut()
	ctx := site.Context(t)
	forEachName(t, latches, func(name string) error {
		l, err := latch.New(ctx, author.Group, name, 2, latch.WithTTL(time.Hour))
		if err != nil {
			return err
		}
		return l.Arrive(ctx, "first")
	})
	site.Must(t, author.Group.Close())

	s.Restart(1)
	bystander := joinInService(s).Group
	site.Must(t, bystander.Close())
	s.Kill(0) // the only other node that the author wrote to

	reader := s.Join().Group
	forEachName(t, latches, func(name string) error {
		l, err := latch.New(ctx, reader, name, 2)
		if err != nil {
			return err
		}
		return cmp.Or(unless(!l.Created(), "latch %s was lost", name), l.Arrive(ctx, "second"), l.Wait(ctx))
	})
}

func TestG5OnlyNodeRestartsEmpty(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: shortLease}, func(t *testing.T, s *site.Site) {
		holder := joinInService(s)
		rival := joinInService(s).Group
		work := startWork(t, holder.Group)
		holder.Link(0).Stall()
		s.Restart(0)

		// The rival has seen the earlier incarnation, so it is not fooled into a first start.
		ctx := site.Context(t)
		next := site.Value(rwlock.New(rival, workName).Lock(ctx))(t)
		wantError(t, work.held.Err(), rwlock.ErrLost)
		token := site.Value(next.Token(ctx))(t)
		if token <= work.token {
			t.Errorf("L6: token %d follows %d", token, work.token)
		}
		holder.Heal()
		wantError(t, work.latch.Wait(ctx), latch.ErrExpired)
		site.Must(t, usable(ctx, rival, "afterwards"))
	})
}

func TestG5AllNodesRestartFromSnapshots(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Lease: shortLease, Real: true})
	p := joinInService(s)
	work := startWork(t, p.Group)
	p.Pause()
	for i := range s.Addrs() {
		s.Snapshot(i)
		s.RestartStale(i)
	}
	rival := s.Join().Group
	site.Value(rwlock.New(rival, workName).Lock(site.Context(t)))(t)
	wantError(t, work.held.Err(), rwlock.ErrLost)
	p.Resume()
	awaitService(t, rival)
	work.finishLatch(t, rival)
}

func TestG5QuarantineIsNamedWithItsEnd(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		joinInService(s, proptest.WithLease(longLease))
		var records logbook
		g := joinInService(s, proptest.WithLease(shortLease),
			records.attach).Group // its own lease is shorter, and must not shorten the quarantine
		s.Kill(0)
		restarted := time.Now()
		s.Restart(1)

		n := awaitNode(t, g, 1, quarantined)
		if n.InService || n.SitsOutUntil.Before(restarted.Add(longLease-time.Second)) ||
			n.SitsOutUntil.After(time.Now().Add(longLease*11/10)) {
			t.Errorf("a node that restarted at %v shows as %+v", restarted, n)
		}
		for _, err := range []error{
			site.ErrorOf(rwlock.New(g, "name").TryLock(site.Context(t))),
			site.ErrorOf(rwlock.New(g, "name").Lock(site.Within(t, time.Second))),
			site.ErrorOf(latch.New(site.Within(t, time.Second), g, "name", 1)),
		} {
			wantError(t, err, node.ErrNoQuorum, s.Addrs()[1], inQuarantine)
			wantMention(t, err.Error(), n.SitsOutUntil)
		}
		records.awaitRecord(t, s.Addrs()[1], inQuarantine, "until")
		wantMention(t, records.matching(s.Addrs()[1], inQuarantine, "until")[0], n.SitsOutUntil)
	})
}

func TestG5FarNodeRejoins(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		p := joinInService(s)
		p.Link(0).Delay(0, 400*time.Millisecond)
		s.Flush(0)
		awaitService(t, p.Group)
	})
}

func TestG5GroupThatSawOnlyAQuarantineIsNotFooled(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1}, func(t *testing.T, s *site.Site) {
		holder := joinInService(s, proptest.WithLease(longLease))
		work := startWork(t, holder.Group)
		holder.Link(0).Cut()
		s.Snapshot(0)
		s.RestartStale(0)
		rival := s.Join().Group
		s.Flush(0)
		wantError(t, site.ErrorOf(rwlock.New(rival, workName).Lock(site.Within(t, time.Second))), node.ErrNoQuorum,
			inQuarantine)
		site.Must(t, work.held.Err())
	})
}
