package node_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// With leases of hours, a quarantine would outlast the test.
func TestG5DeclaredFirstStartHasNoDelay(t *testing.T) {
	inBubbles(t, map[string]int{"1": 1, "2": 2, "3": 3, "5": 5}, func(t *testing.T, nodes int) {
		s := undeclared(site.New(t, site.Options{Nodes: nodes}))
		initialize(s, proptest.WithLease(longLease))
		g := s.Join().Group
		site.Value(rwlock.New(g, "name").TryLock(site.Context(t)))(t)
		site.Must(t, usable(site.Context(t), g, "other"))
	})
}

func TestG5FirstStartOfManyClientsWithDifferingLeases(t *testing.T) {
	t.Parallel()
	s := undeclared(site.New(t, site.Options{Real: true}))
	for attempt := range 3 { // in which each client asks for each lease
		namespace := "attempt " + strconv.Itoa(attempt)
		var groups [12]*node.Group
		var errs [len(groups)]error
		asked := func(i int) time.Duration { return time.Duration(1+(i+attempt)%3) * longLease }
		ctx := site.Context(t)
		var starters sync.WaitGroup
		for i := range groups {
			starters.Go(func() {
				addrs := slices.Concat(s.Addrs()[i/4:], s.Addrs()[:i/4])
				groups[i], errs[i] = tryConnect(ctx, node.Config{Addrs: addrs, Namespace: namespace, Lease: asked(i)})
			})
		}
		starters.Wait()
		for _, g := range groups {
			if g != nil {
				t.Cleanup(func() { site.Must(t, g.Close()) })
			}
		}

		initialize(s, inNamespace(namespace))
		agreed := connect(t, node.Config{Addrs: s.Addrs(), Namespace: namespace}).Lease()
		for i, g := range groups {
			if asked(i) > agreed {
				wantError(t, errs[i], node.ErrConfig, "Lease")
				continue
			}
			site.Must(t, errs[i])
			site.Must(t, usable(ctx, g, strconv.Itoa(i)))
			site.Must(t, g.Close())
		}
		for i := range s.Addrs() {
			var metadata script.Metadata
			site.Must(t, json.Unmarshal(site.Value(s.Admin(i).HGet(ctx, "{"+namespace+"}:state", "terms").Bytes())(t), &metadata))
			if metadata.Lease != agreed {
				t.Errorf("G6: node %d has the lease %v, and the namespace %v", i, metadata.Lease, agreed)
			}
		}
	}
}

// To a newcomer two empty nodes look like a first start, until the third answers.
func TestG5EmptyMajorityDoesNotBootstrapBesideAnOldNode(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		p := joinInService(s, proptest.WithLease(longLease))
		work := startWork(t, p.Group)
		p.Pause()
		s.Restart(0)
		s.Restart(1)
		newcomer := s.Join().Group
		wantError(t, site.ErrorOf(rwlock.New(newcomer, workName).TryLock(site.Context(t))), node.ErrNoQuorum, inQuarantine)
		got := newcomer.Lease()
		if got != longLease {
			t.Errorf("G6: the newcomer's lease is %v, want the namespace's %v", got, longLease)
		}
		site.Must(t, work.held.Err())
		p.Resume()
	})
}
