package planner

import (
	"testing"
	"time"

	"github.com/quorate/quorate/internal/quorum"
)

// newSharded returns a group on three shards. Server 0 is also the one node of a group without shards.
func (w *world) newSharded() *group {
	g := w.newGroup(lease, 0, 1, 2)
	g.config.Sharded = true
	return g
}

func shardsInService(t *testing.T) (*world, *group) {
	t.Helper()
	w := newWorld(3)
	g := w.newSharded()
	w.run(t, 2*lease, g)
	g.wantCounts(t, quorum.Locks, true, true, true)
	return w, g
}

// Checks: shards/first-fixes-their-number
func TestC4ShardsDoNotStartWithoutTheFirst(t *testing.T) {
	w := newWorld(3)
	w.init(t, 0)
	g := w.newSharded()
	for range 3 {
		g.reconcile(t, 1, 2)
		w.pass(lease)
	}
	g.wantCounts(t, quorum.Locks, false, false, false)
}

func TestC4NumberOfShardsIsFixedEvenIfUnused(t *testing.T) {
	w := newWorld(3)
	w.newSharded().reconcile(t)
	w.pass(time.Hour)
	lone := w.newGroup(lease, 0)
	w.run(t, 3*lease, lone)
	lone.wantCounts(t, quorum.Locks, false)
}

func TestC4ShardsTakeOverFromAClientThatNeverServed(t *testing.T) {
	w := newWorld(3)
	w.newGroup(lease, 0).reconcile(t)
	w.pass(time.Hour)
	g := w.newSharded()
	w.run(t, 2*lease, g)
	g.wantCounts(t, quorum.Locks, true, true, true)
}

// Checks: shards/first-is-taken-back
func TestC4WipedFirstShardIsTakenBackBeforeItGrants(t *testing.T) {
	w, g := shardsInService(t)
	w.restart(0, false)
	lone := w.newGroup(lease, 0)
	lone.reconcile(t)
	for range 30 {
		w.run(t, lease/10, g, lone)
		lone.wantCounts(t, quorum.Locks, false)
	}
	g.wantCounts(t, quorum.Locks, true, true, true)
}

// Checks: shards/none-counts-against-the-first
func TestC4NoShardCountsWhileAnotherNumberServes(t *testing.T) {
	w, g := shardsInService(t)
	w.restart(0, false)
	lone := w.newGroup(lease, 0)
	w.run(t, 2*lease, lone)
	for range 30 {
		w.run(t, lease/10, g, lone)
		lone.wantCounts(t, quorum.Locks, true)
		g.wantCounts(t, quorum.Locks, false, false, false)
	}
	w.run(t, 4*lease, g)
	g.wantCounts(t, quorum.Locks, true, true, true)
}

// Checks: shards/retired-slot-rejoins
func TestC2SlotThatReturnsWithAnOldMarkerRejoins(t *testing.T) {
	w, g := shardsInService(t)
	old := *w.servers[2]
	w.restart(2, true)
	w.run(t, 2*lease, g)
	*w.servers[2] = old
	g.wantQuarantine(t, 2, lease)
}
