package release

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

const (
	storedLease = 3 * time.Second
	retiredNode = 3
)

// A dumpSite is four empty nodes, and a dump that fits their clocks.
type dumpSite struct {
	*site.Site
	dump   *dump
	config node.Config // lists the three members
}

func newDumpSite(t *testing.T, d *dump, opts site.Options) *dumpSite {
	t.Helper()
	opts.Nodes = len(d.nodes)
	s := &dumpSite{Site: site.New(t, opts), dump: d}
	proptest.Undeclared(s)
	s.config = s.NewClient().Config()
	s.config.Addrs = s.config.Addrs[:retiredNode]
	return s
}

func onEverySite(t *testing.T, test func(*testing.T, *dumpSite)) {
	t.Parallel()
	t.Run("embedded, at the time of the dump", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			d := readDump(t)
			time.Sleep(time.Until(d.taken))
			test(t, newDumpSite(t, d, site.Options{}))
		})
	})
	t.Run("embedded, with a clock behind the token", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			d := readDump(t)
			d.moveTo(time.Now()) // the year 2000
			test(t, newDumpSite(t, d, site.Options{}))
		})
	})
	t.Run("real, as the released user", func(t *testing.T) {
		d := readDump(t)
		s := newDumpSite(t, d, site.Options{Real: true})
		s.config = asReleasedUser(t, s, s.config)
		d.moveTo(time.Now())
		test(t, s)
	})
}

func (s *dumpSite) load(t *testing.T) {
	t.Helper()
	for i := range s.dump.nodes {
		s.dump.load(t, i, s.Admin(i))
	}
}

func TestDumpOpensOnServersThatKeptRunning(t *testing.T) {
	onEverySite(t, func(t *testing.T, s *dumpSite) {
		for i := range s.dump.nodes {
			s.dump.adopt(t, i, s.Admin(i))
		}
		s.load(t)
		s.awaitOldClients(t)
		site.Must(t, node.Init(site.Context(t), s.config)) // does nothing here
		g := connect(t, s.config)
		status := site.Value(g.Status(site.Context(t)))(t)
		if !allInService(status) || status.Lease != storedLease {
			t.Errorf("the status is %+v", status)
		}

		s.wantHigherToken(t, site.Value(rwlock.New(g, "free").TryLock(site.Context(t)))(t))
		s.wantLocksFree(t, g)
		wantStoredLatches(t, g, s.dump.taken)
		s.wantRetired(t)
	})
}

func TestDumpOpensOnRestartedServers(t *testing.T) {
	onEverySite(t, func(t *testing.T, s *dumpSite) {
		s.load(t)
		restarted := time.Now()
		s.awaitOldClients(t)
		site.Must(t, node.Init(site.Context(t), s.config)) // does nothing here
		g := connect(t, s.config)

		s.wantHigherToken(t, site.Value(rwlock.New(g, "free").Lock(site.Context(t)))(t))
		waited := time.Since(restarted)
		if waited < storedLease {
			t.Errorf("a lock was granted %v after the restart", waited)
		}
		s.wantLocksFree(t, g)
		awaitFullService(t, g)
		wantStoredLatches(t, g, s.dump.taken)
	})
}

// awaitOldClients waits until the dump's clients have been silent for a lease.
func (s *dumpSite) awaitOldClients(t *testing.T) {
	t.Helper()
	if !s.Options.Real { // or a slow machine may have let that pass
		site.WantError(t, site.ErrorOf(node.Connect(site.Context(t), s.config)), node.ErrConfig)
	}
	time.Sleep(time.Until(s.dump.taken.Add(storedLease)))
}

// wantLocksFree takes each lock that had holders in the dump.
func (s *dumpSite) wantLocksFree(t *testing.T, g *node.Group) {
	t.Helper()
	for _, name := range []string{"read", "revoked", "upgraded", "written"} {
		s.wantHigherToken(t, site.Value(rwlock.New(g, name).TryLock(site.Context(t)))(t))
	}
}

// wantHigherToken also unlocks.
func (s *dumpSite) wantHigherToken(t *testing.T, lease *rwlock.Lease) {
	t.Helper()
	stored := site.Value(strconv.ParseUint(s.dump.field(0, "token"), 10, 64))(t)
	token := site.Value(lease.Token(site.Context(t)))(t)
	if token <= stored {
		t.Errorf("token %d follows %d", token, stored)
	}
	site.Must(t, lease.Unlock(site.Context(t)))
}

func (s *dumpSite) wantRetired(t *testing.T) {
	t.Helper()
	oldList := s.config
	oldList.Addrs = []string{s.Addrs()[0], s.Addrs()[1], s.Addrs()[retiredNode]}
	awaitStatus(t, connect(t, oldList), "the replaced node is retired for good", func(status node.Status) bool {
		replaced := status.Nodes[2]
		retiredForGood := replaced.Retired && replaced.SitsOutUntil.IsZero()
		return retiredForGood && !replaced.InService
	})
}
