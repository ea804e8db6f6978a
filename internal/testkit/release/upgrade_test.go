package release

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	oldlock "github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/rwlock"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func TestUpgradeFollowsTheLastOldClient(t *testing.T) {
	sites := map[string]site.Options{"1 node": {Nodes: 1}, "3 nodes": {}, "5 nodes": {Nodes: 5}, "real": {Real: true}}
	t.Parallel()
	for name, opts := range sites {
		t.Run(name, func(t *testing.T) { runMixed(t, opts, upgradeFollowsTheLastOldClient) })
	}
}

func upgradeFollowsTheLastOldClient(t *testing.T, s mixedSite) {
	ctx := site.Context(t)
	old := s.startOldHolder()
	marker := s.Admin(0).HGet(ctx, stateKey, "marker").Val()
	wantNewRefused(t, site.ErrorOf(s.connectNew(s.NewClient())))
	wantNewRefused(t, node.Init(ctx, s.NewClient().Config()))
	site.Equal(t, "the marker", s.Admin(0).HGet(ctx, stateKey, "marker").Val(), marker)
	site.Must(t, old.lease.Err())
	site.Value(s.connectOld(s.NewClient()))(t).Close()

	old.Crash()
	wantNewRefused(t, site.ErrorOf(s.connectNew(s.NewClient())))
	old.stop(t) // only now, as closing without the nodes may take a third of the lease
	time.Sleep(mixedLease + site.ShortWait)

	g := site.Value(s.connectNew(s.NewClient()))(t)
	lease := site.Value(rwlock.New(g, lockName).TryLock(ctx))(t)
	token := site.Value(lease.Token(ctx))(t)
	if token <= old.token {
		t.Errorf("token %d follows %d", token, old.token)
	}
	wantOldLatch(t, g)
	wantOldRefused(t, site.ErrorOf(s.connectOld(s.NewClient())))
	site.Must(t, lease.Unlock(ctx))
}

// Checks: upgrade/empty-node-starts-old
func TestOldClientsKeepANodeThatANewOneReachesFirst(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		old := s.startOldHolder()
		old.Link(0).Cut()
		s.Restart(0)
		wantNewRefused(t, site.ErrorOf(s.connectNew(s.NewClient())))
		site.WantError(t, site.ErrorOf(s.connectNew(s.clientWithout(1, 2))), node.ErrNoQuorum)

		old.Heal()
		time.Sleep(3 * mixedLease)
		site.Value(s.connectOld(s.NewClient()))(t)
		s.Kill(1)
		time.Sleep(2 * mixedLease)
		site.Must(t, old.lease.Err())
	})
}

func TestOneNodeIsEnoughToShowAnOldClient(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		old := s.startOldHolder()
		old.Link(2).Cut()
		time.Sleep(2 * mixedLease)
		wantNewRefused(t, site.ErrorOf(s.connectNew(s.clientWithout(0))))

		old.Link(1).Cut()
		time.Sleep(2 * mixedLease)
		wantNewRefused(t, site.ErrorOf(s.connectNew(s.NewClient())))
		s.wantNoneUpgraded()
	})
}

// Checks: upgrade/takes-a-majority-that-would-know, upgrade/waits-for-old-clients
func TestARestartedNodeDoesNotShowThatOldClientsAreGone(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		old := s.startOldHolder()
		old.Link(2).Cut()
		time.Sleep(2 * mixedLease)
		old.Link(1).Cut()
		s.Restart(1)
		g := site.Value(s.connectNew(s.clientWithout(0)))(t)
		s.wantNoneUpgraded()

		old.Link(1).Heal()
		time.Sleep(3 * mixedLease)
		s.wantNoneUpgraded()
		wantNewRefused(t, site.ErrorOf(rwlock.New(g, lockName).TryLock(site.Context(t))))
		site.Value(s.connectOld(s.NewClient()))(t).Close()

		// The group that was refused needs no restart.
		old.stop(t)
		time.Sleep(2 * mixedLease)
		site.Value(rwlock.New(g, lockName).Lock(site.Context(t)))(t)
	})
}

// Checks: upgrade/majority-is-final
func TestAnOldClientOnOneEmptyNodeStopsNoNewOne(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		client := s.clientWithout(2)
		g := site.Value(s.connectNew(client))(t)
		site.Value(rwlock.New(g, lockName).Lock(site.Context(t)))(t)
		wantOldRefused(t, site.ErrorOf(s.connectOld(s.NewClient())))
		site.Equal(t, "the formats", s.formats(), "221")

		client.Link(0).Cut()
		client.Link(2).Heal()
		time.Sleep(mixedLease / 2)
		site.Equal(t, "the formats", s.formats(), "222")
	})
}

func TestANodeThatMissedTheUpgradeFollows(t *testing.T) {
	returns := map[string]func(mixedSite){
		"as it was":       func(mixedSite) {},
		"empty":           func(s mixedSite) { s.Restart(2) },
		"from a snapshot": func(s mixedSite) { s.RestartStale(2) },
	}
	t.Parallel()
	for name, comeBack := range returns {
		t.Run(name, func(t *testing.T) {
			runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
				old := s.startOldHolder()
				s.Snapshot(2)
				for i := range s.Addrs() {
					old.Link(i).Cut()
				}
				time.Sleep(2 * mixedLease)
				client := s.clientWithout(2)
				g := site.Value(s.connectNew(client))(t)
				lease := site.Value(rwlock.New(g, lockName).TryLock(site.Context(t)))(t)

				comeBack(s)
				old.Heal()
				time.Sleep(2 * mixedLease)
				site.Equal(t, "the formats", s.formats(), "221")
				wantOldRefused(t, site.ErrorOf(oldlock.New(old.group, lockName).Lock(site.Context(t))))

				client.Heal()
				awaitFullService(t, g)
				site.Equal(t, "the formats", s.formats(), "222")
				time.Sleep(mixedLease)
				s.Kill(0)
				time.Sleep(2 * mixedLease)
				site.Must(t, lease.Err())
				wantOldLatch(t, g)
			})
		})
	}
}

// An old client takes the two nodes that a dying new one has not upgraded. Then one of
// those is lost to it, and the new clients have a majority.
//
// Checks: upgrade/waits-out-old-grants
func TestAnUpgradeThatDiedHalfWayIsFinished(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		ctx := site.Context(t)
		old := s.startOldHolder()
		old.Link(0).Cut()
		time.Sleep(2 * mixedLease)
		s.upgradeByHand(0)
		wantNewRefused(t, site.ErrorOf(s.connectNew(s.NewClient())))
		site.Equal(t, "the formats", s.formats(), "211")
		site.Must(t, old.lease.Err())

		old.Pause()
		s.Restart(1)
		site.WantError(t, site.ErrorOf(s.connectNew(s.clientWithout(0, 2))), node.ErrNoQuorum)
		s.upgradeByHand(1)
		g := site.Value(s.connectNew(s.NewClient()))(t)
		site.Must(t, node.Init(ctx, s.NewClient().Config()))
		site.Value(rwlock.New(g, lockName).Lock(ctx))(t)
		if time.Now().Before(old.lease.Deadline()) {
			t.Error("the lock was granted beside its old holder")
		}
		wantOldLatch(t, g)
		old.Resume()
	})
}

// upgradeByHand leaves what a new client would whose write has reached only this node.
func (s mixedSite) upgradeByHand(i int) {
	marker := site.Value(s.Admin(i).HGet(s.T.Context(), stateKey, "marker").Result())(s.T)
	site.Must(s.T, s.Admin(i).HSet(s.T.Context(), stateKey, "marker", "2"+marker[1:]).Err())
}

// An old client comes at each point of an upgrade, and exactly one of the two is refused.
//
// Checks: upgrade/yields-to-a-latecomer
func TestAnOldClientRacesTheUpgrade(t *testing.T) {
	const oneWay = 10 * time.Millisecond
	t.Parallel()
	for roundTrips := range 5 {
		t.Run(fmt.Sprintf("after %d round trips", roundTrips), func(t *testing.T) {
			runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
				s.startOldHolder().stop(t)
				time.Sleep(2 * mixedLease)
				client := s.NewClient()
				for i := range s.Addrs() {
					client.Link(i).Delay(oneWay, oneWay)
				}
				connected := make(chan error)
				go func() { connected <- site.ErrorOf(s.connectNew(client)) }()
				time.Sleep(time.Duration(1+roundTrips) * 2 * oneWay)

				_, oldErr := s.connectOld(s.NewClient())
				newErr := <-connected
				if oldErr == nil {
					wantNewRefused(t, newErr)
					s.wantNoneUpgraded()
				} else {
					wantOldRefused(t, oldErr)
					site.Must(t, newErr)
				}
			})
		})
	}
}

// Checks: upgrade/searches-every-page
func TestALargeNamespaceIsUpgraded(t *testing.T) {
	opts := site.Options{Nodes: 1, Real: true}
	fields := 50_000
	if os.Getenv("QUORATE_FULL_SCALE") != "" {
		fields = 2_000_000
	}
	runMixed(t, opts, func(t *testing.T, s mixedSite) {
		ctx := site.Context(t)
		s.pad(fields)
		old := s.startOldHolder()
		wantNewRefused(t, site.ErrorOf(s.connectNew(s.NewClient())))
		s.wantNoneUpgraded()
		old.stop(t)
		time.Sleep(mixedLease + site.ShortWait)

		site.Must(t, s.Admin(0).ConfigResetStat(ctx).Err())
		began := time.Now()
		g := site.Value(s.connectNew(s.NewClient()))(t)
		stats := site.Value(s.Admin(0).InfoMap(ctx, "everything").Result())(t)
		t.Logf("%d fields took %v: %s %s", fields, time.Since(began),
			stats["Commandstats"]["cmdstat_evalsha"], stats["Latencystats"]["latency_percentiles_usec_evalsha"])

		wantOldLatch(t, g)
		site.Value(rwlock.New(g, lockName).Lock(ctx))(t)
		if time.Since(began) < mixedLease {
			t.Error("the node could not rule out an old holder, but did not wait for a lease")
		}
	})
}

func TestANamespaceThatStartsWithANodeDownIsUpgraded(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		s.Kill(2)
		g := site.Value(s.connectNew(s.NewClient()))(t)
		site.Value(rwlock.New(g, lockName).Lock(site.Context(t)))(t)
		wantOldRefused(t, site.ErrorOf(s.connectOld(s.NewClient())))
	})
}

// The nodes' quarantine ends while the new client waits, and by then an old one has them.
//
// Checks: upgrade/old-format-counts-for-no-lock
func TestANodeOfFormat1GrantsNothingToANewClient(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		s.Kill(2)
		g := site.Value(s.connectNew(s.NewClient()))(t)
		locked := make(chan error, 1)
		go func() { locked <- site.ErrorOf(rwlock.New(g, lockName).Lock(site.Context(t))) }()

		time.Sleep(mixedLease - time.Millisecond)
		old := site.Value(s.connectOld(s.NewClient()))(t)
		site.Value(oldlock.New(old, lockName).Lock(site.Context(t)))(t)
		wantNewRefused(t, <-locked)
	})
}

func TestOldLocksAreSweptAway(t *testing.T) {
	runMixed(t, site.Options{}, func(t *testing.T, s mixedSite) {
		s.startOldHolder().stop(t)
		time.Sleep(2 * mixedLease)
		site.Value(s.connectNew(s.NewClient()))(t)
		site.Eventually(t, "the old lock is gone", func() error {
			for i := range s.Addrs() {
				for _, field := range s.Admin(i).HKeys(t.Context(), stateKey).Val() {
					if strings.HasPrefix(field, "l:") {
						return errors.New(field + " is left")
					}
				}
			}
			return nil
		})
	})
}
