package trust_test

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/quorum"
)

// The model knows nothing of founders or passes. A ready server may grant at any
// time, for as long as the longest lease with which any group has connected. So
// no later incarnation may be ready before that grant has run out.
func TestG5PlannersAgainstAPlainModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{3, 5}).Draw(t, "nodes")
		m := &model{world: newWorld(size), lost: map[int]bool{}}
		for i := range size {
			m.everyNode = append(m.everyNode, i)
		}
		for range 3 {
			m.groups = append(m.groups, m.drawGroup(t))
		}
		t.Repeat(rapid.StateMachineActions(m))
		m.wantRecovery(t)
	})
}

type model struct {
	*world
	everyNode []int
	groups    []*group
	longest   time.Duration // of the connected groups' leases
	lost      map[int]bool  // the servers that have not rejoined since they restarted
}

func (m *model) drawGroup(t *rapid.T) *group {
	return m.newGroup(time.Duration(rapid.IntRange(1, 3).Draw(t, "lease"))*lease, m.everyNode...)
}

func (m *model) someGroup(t *rapid.T) *group {
	return m.groups[rapid.IntRange(0, len(m.groups)-1).Draw(t, "group")]
}

func (m *model) someNode(t *rapid.T) int { return rapid.SampledFrom(m.everyNode).Draw(t, "node") }

// someMajority draws the nodes that a group reaches.
func (m *model) someMajority(t *rapid.T) []int {
	nodes := rapid.Permutation(m.everyNode).Draw(t, "nodes")
	return nodes[:rapid.IntRange(quorum.Majority(len(nodes)), len(nodes)).Draw(t, "reached")]
}

func (m *model) Look(t *rapid.T) { m.someGroup(t).look(m.someNode(t)) }

// Plan leaves its writes in flight. A group that is still connecting gives up without a majority.
func (m *model) Plan(t *rapid.T) {
	g := m.someGroup(t)
	if g.Lease == 0 && len(g.round) < quorum.Majority(g.Nodes) {
		g.round = nil
		return
	}
	g.plan()
}

func (m *model) Deliver(t *rapid.T) {
	if g := m.someGroup(t); len(g.unsent) > 0 {
		g.deliver(rapid.IntRange(0, len(g.unsent)-1).Draw(t, "write"))
	}
}

func (m *model) Probe(t *rapid.T) { m.someGroup(t).probe(m.someMajority(t)...) }

func (m *model) Connect(t *rapid.T) {
	g := m.someGroup(t)
	g.round = nil
	g.settle(t, m.someMajority(t)...)
	m.longest = max(m.longest, g.Lease)
}

func (m *model) Crash(t *rapid.T) {
	m.groups[rapid.IntRange(0, len(m.groups)-1).Draw(t, "group")] = m.drawGroup(t)
}

func (m *model) Wait(t *rapid.T) {
	m.pass(rapid.SampledFrom([]time.Duration{tick, lease / 2, lease - tick, lease, 3 * lease}).Draw(t, "time"))
}

// Restart keeps to the assumption that the servers without the data are a minority.
func (m *model) Restart(t *rapid.T) {
	i := m.someNode(t)
	if m.lost[i] = true; m.longest > 0 && quorum.Lost(len(m.servers), m.absent()) {
		delete(m.lost, i)
		return
	}
	m.restart(i, rapid.Bool().Draw(t, "keeps its data"))
}

func (m *model) absent() (n int) {
	for i, s := range m.servers {
		if m.lost[i] || !s.marker.CaughtUp {
			n++
		}
	}
	return n
}

// CatchUp stands for the keeper's work on a server that has sat out.
func (m *model) CatchUp(t *rapid.T) {
	if i := m.someNode(t); m.ready(i) && !quorum.Lost(len(m.servers), m.absent()) {
		m.marker(i).CaughtUp, m.marker(i).Virgin = true, false
		m.servers[i].revision++
	}
}

func (m *model) Check(t *rapid.T) {
	for i, s := range m.servers {
		if s.marker.CaughtUp {
			delete(m.lost, i)
		}
		if !m.ready(i) {
			continue
		}
		if m.now < s.owed {
			t.Fatalf("server %d is ready %v before the grants that it forgot run out: %+v", i, s.owed.Sub(m.now), s.marker)
		}
		if s.owed > 0 && slices.Contains(s.marker.Founders, s.marker.Incarnation()) {
			t.Fatalf("server %d is a founder, although it has lost data: %+v", i, s.marker)
		}
		if m.longest > 0 && !quorum.Lost(len(m.servers), m.absent()) {
			s.granted = m.now.Add(m.longest)
		}
	}
}

// wantRecovery requires that, with no more faults, all servers get one lease and are ready after it.
func (m *model) wantRecovery(t *rapid.T) {
	for _, g := range slices.Concat(m.groups, m.groups) {
		g.round = nil
		g.settle(t)
		m.Check(t)
	}
	agreed := m.groups[0].Lease
	m.pass(agreed)
	for i, s := range m.servers {
		if !m.ready(i) || s.marker.Lease != agreed || s.marker.Nodes != len(m.servers) {
			t.Fatalf("G6: a lease of %v later, server %d has %+v", agreed, i, s.marker)
		}
	}
}
