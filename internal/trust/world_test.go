package trust_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/store"
	"github.com/quorate/quorate/internal/trust"
)

// A server keeps a marker as the script does, and what only a model can know.
type server struct {
	marker   store.Marker
	revision int
	// owed is when the last grant of an earlier incarnation runs out, and
	// granted the same for this one.
	owed, granted clock.NodeTime
}

// A world is some servers with one clock.
type world struct {
	now     clock.NodeTime
	servers []*server
	births  int
}

func newWorld(size int) *world {
	w := &world{now: 1e15}
	for i := range size {
		w.servers = append(w.servers, &server{})
		w.restart(i, false)
	}
	return w
}

func (w *world) pass(d time.Duration) { w.now = w.now.Add(d) }

// restart starts a new incarnation. The terms outlast it if the data does.
func (w *world) restart(i int, keepData bool) {
	s := w.servers[i]
	w.births++
	marker := store.Marker{Replid: fmt.Sprintf("%012d", w.births), Since: w.now, Virgin: !keepData}
	if keepData {
		marker.Terms = s.marker.Terms
	}
	*s = server{marker: marker, revision: s.revision + 1, owed: max(s.owed, s.granted)}
}

func (w *world) marker(i int) *store.Marker { return &w.servers[i].marker }

func (w *world) ready(i int) bool { return w.marker(i).Ready(w.now) }

// A group does with a planner what a keeper does, one message at a time.
type group struct {
	trust.Planner
	world *world
	list  []int // of servers

	served    map[int]store.Incarnation
	round     []trust.Sight
	revisions map[int]int
	unsent    []write
}

// A write takes effect only if the marker is still the one that was seen.
type write struct {
	server, revision int
	marker           store.Marker
}

func (w *world) newGroup(lease time.Duration, list ...int) *group {
	return &group{
		Planner: trust.Planner{Nodes: len(list), Wanted: lease}, world: w, list: list,
		served: map[int]store.Incarnation{}, revisions: map[int]int{},
	}
}

// look adds a node to the round under way, unless it has answered already.
func (g *group) look(node int) {
	if slices.ContainsFunc(g.round, func(s trust.Sight) bool { return s.Node == node }) {
		return
	}
	s := g.world.servers[g.list[node]]
	who, served := s.marker.Incarnation(), g.served[node]
	if served == "" && (s.marker.Ready(g.world.now) || !s.marker.Virgin) {
		g.served[node] = who
	}
	g.revisions[node] = s.revision
	g.round = append(g.round, trust.Sight{Node: node, Marker: s.marker, Now: g.world.now, Reincarnated: served != "" && served != who})
}

// plan ends the round.
func (g *group) plan() (again bool) {
	slices.SortFunc(g.round, func(a, b trust.Sight) int { return a.Node - b.Node })
	writes, again := g.Plan(g.round)
	for _, s := range writes {
		g.unsent = append(g.unsent, write{g.list[s.Node], g.revisions[s.Node], s.Marker})
	}
	g.round = nil
	return again
}

func (g *group) deliver(i int) {
	w := g.unsent[i]
	g.unsent = slices.Delete(g.unsent, i, i+1)
	if s := g.world.servers[w.server]; s.revision == w.revision {
		s.marker = w.marker
		s.revision++
	}
}

// probe runs one whole round on the given nodes, or on all.
func (g *group) probe(nodes ...int) (again bool) {
	for node := range g.list {
		if len(nodes) == 0 || slices.Contains(nodes, node) {
			g.look(node)
		}
	}
	again = g.plan()
	for len(g.unsent) > 0 {
		g.deliver(0)
	}
	return again
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// settle probes until the planner is content.
func (g *group) settle(t failer, nodes ...int) {
	t.Helper()
	for round := 0; g.probe(nodes...); round++ {
		if round == 10 {
			t.Fatalf("the planner never comes to rest")
		}
	}
}

func (w *world) wantReady(t failer, want ...bool) {
	t.Helper()
	for i := range want {
		if w.ready(i) != want[i] {
			t.Fatalf("at %d, server %d has %+v; want ready: %v", w.now, i, *w.marker(i), want)
		}
	}
}
