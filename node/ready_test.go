package node_test

import (
	"context"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func waitingForQuorum(cfg *node.Config) { cfg.WaitForQuorum = true }

func TestG9ConnectWaitsForAMajority(t *testing.T) {
	inBubbles(t, linkOutages, func(t *testing.T, outage func(*proptest.Link)) {
		s := site.New(t, site.Options{})
		client := s.NewClient()
		outage(client.Link(nodeA))
		outage(client.Link(nodeB))
		var records logbook
		cfg := configOver(s, client, waitingForQuorum, records.attach)

		var g *node.Group
		connecting := background(t, func() (err error) {
			g, err = node.Connect(site.Context(t), cfg)
			return err
		})
		time.Sleep(5 * time.Second)
		site.Equal(t, "records of the outage", len(records.matching(s.Addrs()[nodeA], "node is down")), 1)
		client.Link(nodeA).Heal()
		healed := time.Now()
		site.Must(t, connecting())
		defer g.Close()
		wantElapsed(t, healed, 0, 2*promptly)
		site.Must(t, usable(site.Context(t), g, "name"))
	})
}

func TestG9WaitForAMajorityEndsWithItsContext(t *testing.T) {
	inBubbles(t, linkOutages, func(t *testing.T, outage func(*proptest.Link)) {
		s := site.New(t, site.Options{Nodes: 1})
		client := s.NewClient()
		outage(client.Link(nodeA))
		began := time.Now()
		_, err := node.Connect(site.Within(t, 5*time.Second), configOver(s, client, waitingForQuorum))
		site.WantError(t, err, context.DeadlineExceeded, node.ErrNoQuorum)
		site.WantErrorText(t, err, s.Addrs()[nodeA])
		wantElapsed(t, began, 5*time.Second, 6*time.Second)
		site.Equal(t, "open sockets", client.OpenSockets(), 0)
	})
}

func TestG9WrongConfigurationIsNotWaitedFor(t *testing.T) {
	site.Run(t, site.Options{Lease: lease}, func(t *testing.T, s *site.Site) {
		joinInService(s)
		began := time.Now()
		wantError(t, refusal(t, configOf(s, waitingForQuorum, listing(nodeA))), node.ErrConfig)
		wantElapsed(t, began, 0, promptly)
	})
}

func TestG9InitWaitsForAllNodes(t *testing.T) {
	site.Run(t, site.Options{Lease: lease}, func(t *testing.T, s *site.Site) {
		undeclared(s)
		client := cutOff(s, nodeC)
		cfg := configOver(s, client, waitingForQuorum)
		site.WantError(t, node.Init(site.Within(t, time.Second), cfg), context.DeadlineExceeded, node.ErrNoQuorum)

		time.AfterFunc(time.Second, client.Heal)
		site.Must(t, node.Init(site.Context(t), cfg))
		site.Value(rwlock.New(s.Join().Group, "name").TryLock(site.Context(t)))(t)
	})
}

// The group is idle, and its lease so long that no periodic probe comes to its aid.
func TestG10ReadyFollowsTheMajority(t *testing.T) {
	const noticedWithin = 8 * time.Second
	inBubbles(t, linkOutages, func(t *testing.T, outage func(*proptest.Link)) {
		s := site.New(t, site.Options{Lease: longLease})
		p := joinInService(s)
		ready := func() error {
			defer wantElapsed(t, time.Now(), 0, 0)
			return p.Group.Ready()
		}
		outage(p.Link(nodeA))
		for range 10 {
			site.Must(t, ready())
			time.Sleep(time.Second)
		}

		outage(p.Link(nodeB))
		pollEvery(t, time.Second, noticedWithin, func() error { return unless(ready() != nil, "it is still ready") })
		wantError(t, ready(), node.ErrNoQuorum, s.Addrs()[nodeA], s.Addrs()[nodeB])

		p.Link(nodeB).Heal()
		pollEvery(t, time.Second, noticedWithin, ready)
		p.Leave()
		site.WantError(t, ready(), node.ErrClosed)
	})
}

func TestG10NotReadyDuringAQuarantine(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: shortLease}, func(t *testing.T, s *site.Site) {
		g := undeclared(s).Join().Group
		wantError(t, g.Ready(), node.ErrNoQuorum, inQuarantine)
		pollEvery(t, shortLease/10, 2*shortLease, g.Ready)
		site.Value(rwlock.New(g, "name").TryLock(site.Context(t)))(t)
	})
}
