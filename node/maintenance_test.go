package node_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// P comes first, and reaches too few nodes with data to catch the restarted one up.
func TestG5GroupThatCannotRepairANodeGivesWay(t *testing.T) {
	type layout struct {
		nodes      int
		hide       func(*proptest.Link)
		shortLived bool
	}
	inBubbles(t, map[string]layout{
		"3 nodes, cut":               {nodes: 3, hide: (*proptest.Link).Cut, shortLived: false},
		"3 nodes, silent":            {nodes: 3, hide: (*proptest.Link).BlackHole, shortLived: false},
		"5 nodes, cut":               {nodes: 5, hide: (*proptest.Link).Cut, shortLived: false},
		"3 nodes, Q is short-lived":  {nodes: 3, hide: (*proptest.Link).Cut, shortLived: true},
		"5 nodes, short-lived, late": {nodes: 5, hide: (*proptest.Link).Stall, shortLived: true},
	}, func(t *testing.T, l layout) {
		const latches = 3
		s := site.New(t, site.Options{Nodes: l.nodes, Lease: lease})
		minority := l.nodes / 2
		last := l.nodes - 1
		writeOnBareMajority(t, s, latches)
		p := joinInService(s)
		for i := range minority {
			l.hide(p.Link(i))
		}
		s.Restart(last)
		time.Sleep(2 * lease)

		q := configOf(s)
		if l.shortLived {
			wantServiceFromVisits(t, q, lease/4, 2*lease)
		} else {
			wantServiceWithin(t, connect(t, q), lease)
		}
		firstNodes(s, minority, (*site.Site).Kill)
		wantLatches(t, connect(t, q), latches)
	})
}

// writeOnBareMajority starts latches on the first minority of the nodes and on the
// last node. If that one restarts, they outlive the others only by a catch-up.
func writeOnBareMajority(t *testing.T, s *site.Site, latches int) {
	t.Helper()
	author := joinInService(s)
	nodes := len(s.Addrs())
	for i := nodes / 2; i < nodes-1; i++ {
		author.Link(i).Cut()
	}
	startLatches(t, author.Group, latches, latch.Forever)
	site.Must(t, author.Group.Close())
}

func TestG5ShortLivedClientsCatchANodeUp(t *testing.T) {
	type load struct {
		nodes, latches int
		interval       time.Duration
		visits         int // at most, once the quarantine is over
	}
	inBubbles(t, map[string]load{
		"no latches":           {nodes: 3, latches: 0, interval: time.Minute, visits: 5},
		"a few latches":        {nodes: 3, latches: 5, interval: time.Minute, visits: 5},
		"a few, on five nodes": {nodes: 5, latches: 5, interval: time.Minute, visits: 5},
		"a few, each second":   {nodes: 3, latches: 5, interval: time.Second, visits: 5},
		"hundreds of latches":  {nodes: 3, latches: 300, interval: 5 * time.Second, visits: 30},
	}, func(t *testing.T, l load) {
		s := site.New(t, site.Options{Nodes: l.nodes, Lease: lease})
		writeOnBareMajority(t, s, l.latches)
		s.Restart(l.nodes - 1)

		cfg := configOver(s, farAway(s))
		wantServiceFromVisits(t, cfg, l.interval, lease+time.Duration(l.visits)*l.interval)
		firstNodes(s, l.nodes/2, (*site.Site).Kill)
		wantLatches(t, connect(t, cfg), l.latches)
	})
}

func TestG5ShortLivedClientsBringALoneNodeBack(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
		writeOnBareMajority(t, s, 5)
		s.Snapshot(0)
		s.RestartStale(0)
		cfg := configOver(s, farAway(s))
		wantServiceFromVisits(t, cfg, time.Minute, 2*time.Minute)
		wantLatches(t, connect(t, cfg), 5)
	})
}

// noLatchesLeft objects if any node still stores a latch's record or set.
func noLatchesLeft(t *testing.T, s *site.Site) error {
	t.Helper()
	for i := range s.Addrs() {
		fields := site.Value(s.Admin(i).HKeys(t.Context(), hashKey).Result())(t)
		records := slices.DeleteFunc(fields, func(field string) bool { return !strings.HasPrefix(field, "c:") })
		sets := site.Value(s.Admin(i).Keys(t.Context(), "{quorate}:set:*").Result())(t)
		if len(records)+len(sets) > 0 {
			return fmt.Errorf("node %d still has %d records and %d sets", i, len(records), len(sets))
		}
	}
	return nil
}

func TestA7ShortLivedClientsSweep(t *testing.T) {
	type load struct {
		nodes, latches int
		visits         int // at most
	}
	inBubbles(t, map[string]load{
		"a few on one node":    {nodes: 1, latches: 5, visits: 3},
		"a few on five nodes":  {nodes: 5, latches: 5, visits: 3},
		"hundreds, on 3 nodes": {nodes: 3, latches: 300, visits: 20},
	}, func(t *testing.T, l load) {
		s := site.New(t, site.Options{Nodes: l.nodes, Lease: lease})
		author := joinInService(s).Group
		startLatches(t, author, l.latches, 5*time.Second)
		site.Must(t, author.Close())
		time.Sleep(time.Minute)

		cfg := configOver(s, farAway(s))
		pollEvery(t, time.Minute, time.Duration(l.visits)*time.Minute, func() error {
			site.Must(t, visit(t, cfg, func(g *node.Group) error { return tryCycle(site.Context(t), g, "cron") }))
			return noLatchesLeft(t, s)
		})
	})
}

// Maintenance must not make a short-lived client slow when there is none to do.
func TestG4CloseIsQuickWithNoMaintenanceDue(t *testing.T) {
	site.Run(t, site.Options{Lease: lease}, func(t *testing.T, s *site.Site) {
		writeOnBareMajority(t, s, 5)
		cfg := configOf(s)
		for range 3 {
			time.Sleep(time.Minute)
			began := time.Now()
			site.Must(t, visit(t, cfg, func(g *node.Group) error { return tryCycle(site.Context(t), g, "cron") }))
			wantElapsed(t, began, 0, 20*time.Millisecond) // 40 round trips
		}
	})
}

func TestA7FullNodesAreSweptAndServeAgain(t *testing.T) {
	type layout struct {
		nodes      int
		shortLived bool
	}
	inParallel(t, map[string]layout{
		"3 nodes, running group":       {nodes: 3, shortLived: false},
		"3 nodes, short-lived clients": {nodes: 3, shortLived: true},
		"1 node, short-lived clients":  {nodes: 1, shortLived: true},
	}, func(t *testing.T, l layout) {
		s := site.New(t, site.Options{Nodes: l.nodes, Lease: shortLease, Real: true})
		author := joinInService(s).Group
		var survivor *node.Group
		if !l.shortLived {
			survivor = joinInService(s).Group
		}
		kept := site.Value(latch.New(site.Context(t), author, "kept", 2, latch.WithTTL(latch.Forever)))(t)
		site.Must(t, kept.Arrive(site.Context(t), "first"))
		fillWithLatches(t, s, author)
		wantError(t, site.ErrorOf(rwlock.New(author, "name").TryLock(site.Context(t))), node.ErrNoQuorum, "OOM")
		site.Must(t, author.Close())

		serves := func(g *node.Group) error {
			return cmp.Or(allInService(site.Context(t), g), tryCycle(site.Context(t), g, "name"))
		}
		cfg := configOf(s)
		pollEvery(t, 200*time.Millisecond, site.Timeout, func() error {
			if l.shortLived {
				return visit(t, cfg, serves)
			}
			return serves(survivor)
		})
		wantCount(t, site.Value(latch.Attach(site.Context(t), connect(t, cfg), "kept"))(t), 1)
	})
}

// fillWithLatches takes the nodes well over their maxmemory, with latches that
// expire soon after g is closed.
func fillWithLatches(t *testing.T, s *site.Site, g *node.Group) {
	t.Helper()
	const latches = 16
	const idsEach = 200
	const idSize = 1000
	limit := site.Value(strconv.Atoi(infoField(t, s.Admin(0), "memory", "used_memory")))(t) + latches*idsEach*idSize/2
	var ids []string
	for i := range idsEach {
		ids = append(ids, strconv.Itoa(i)+strings.Repeat("x", idSize))
	}
	for i := range latches {
		site.Value(latch.NewNamed(site.Context(t), g, strconv.Itoa(i), ids, latch.WithTTL(steadyLease)))(t)
	}
	everywhere(t, s, "CONFIG", "SET", "maxmemory", limit)
}

// Here the limit comes first, and latches are made until the nodes refuse one.
func TestA7NodesThatFilledUpAreSwept(t *testing.T) {
	type aftermath struct{ shortLived, restarted bool }
	inBubblesOfEachSize(t, map[string]aftermath{
		"running group":                  {shortLived: false, restarted: false},
		"short-lived clients":            {shortLived: true, restarted: false},
		"restarted from a full snapshot": {shortLived: false, restarted: true},
	}, func(t *testing.T, nodes int, a aftermath) {
		s := site.New(t, site.Options{Nodes: nodes, Lease: lease})
		author := joinInService(s).Group
		startLatches(t, author, 1, latch.Forever)
		const limit = 20_000
		everywhere(t, s, "CONFIG", "SET", "maxmemory", limit)
		var refused error
		for i := 0; refused == nil; i++ {
			ids := []string{strings.Repeat("x", 1000)}
			_, refused = latch.NewNamed(site.Within(t, time.Second), author, "filler "+strconv.Itoa(i), ids, latch.WithTTL(lease))
		}
		wantError(t, refused, node.ErrNoQuorum, "OOM")
		site.Must(t, author.Close())
		if a.restarted {
			firstNodes(s, nodes, (*site.Site).Snapshot)
			firstNodes(s, nodes, (*site.Site).RestartStale)
			everywhere(t, s, "CONFIG", "SET", "maxmemory", limit)
		}

		cfg := configOf(s)
		if !a.shortLived {
			connect(t, cfg)
			time.Sleep(3 * lease)
		}
		pollEvery(t, lease/2, 3*lease, func() error {
			used := site.Value(strconv.Atoi(infoField(t, s.Admin(0), "memory", "used_memory")))(t)
			served := visit(t, cfg, func(g *node.Group) error {
				return cmp.Or(allInService(site.Context(t), g), tryCycle(site.Context(t), g, "name"))
			})
			return cmp.Or(served, unless(used < limit/4, "%d bytes are still in use", used))
		})
		wantLatches(t, connect(t, cfg), 1)
	})
}
