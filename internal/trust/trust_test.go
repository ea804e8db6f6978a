package trust_test

import (
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/store"
)

const (
	lease = 10 * time.Second
	tick  = time.Microsecond
)

// founded returns a world whose first three servers are in service, and the group that started them.
func founded(t *testing.T, size int) (*world, *group) {
	t.Helper()
	w := newWorld(size)
	g := w.newGroup(lease, 0, 1, 2)
	g.settle(t)
	w.wantReady(t, true, true, true)
	w.pass(time.Hour)
	return w, g
}

// wantSitOut requires that a server becomes ready after exactly d.
func (w *world) wantSitOut(t *testing.T, i int, d time.Duration) {
	t.Helper()
	if m := w.marker(i); m.ReadyAt != w.now.Add(d) || m.CaughtUp {
		t.Fatalf("server %d is ready in %v, want %v, and not caught up: %+v", i, m.ReadyAt.Sub(w.now), d, *m)
	}
}

func TestG5FirstStartNeedsNoSitOut(t *testing.T) {
	w, g := founded(t, 3)
	for i := range 3 {
		if m := w.marker(i); !m.CaughtUp || m.Virgin || m.Lease != lease || m.Nodes != 3 || len(m.Founders) != 3 {
			t.Errorf("server %d has %+v", i, *m)
		}
	}
	if !g.Started() || g.probe() {
		t.Error("the planner has more to do")
	}
}

// A slow group sees 0 and 1 empty. A fast one founds the namespace and may take
// a lock, then 2 restarts. The slow group's one pass has now seen three virgins.
func TestG5FoundingTakesTwoPasses(t *testing.T) {
	w := newWorld(3)
	w.newGroup(lease, 0, 1, 2).settle(t, 0, 1)
	slow := w.newGroup(lease, 0, 1, 2)
	slow.look(0)
	slow.look(1)
	w.newGroup(lease, 0, 1, 2).settle(t)
	w.restart(2, false)
	slow.probe(2)
	w.wantSitOut(t, 2, lease)
}

func TestG5OneStaleNodeShowsThatItIsNoFirstStart(t *testing.T) {
	w, _ := founded(t, 3)
	for i := range 3 {
		w.restart(i, i == 2)
	}
	w.newGroup(lease/10, 0, 1, 2).settle(t)
	for i := range 3 {
		w.wantSitOut(t, i, lease)
	}
}

func TestG5FoundersAreForwarded(t *testing.T) {
	w := newWorld(3)
	crashing := w.newGroup(lease, 0, 1, 2)
	crashing.probe()
	for node := range 3 {
		crashing.look(node)
	}
	crashing.plan()
	crashing.deliver(0)
	w.wantReady(t, true, false, false)

	w.restart(2, false) // no longer the incarnation that the list names
	w.newGroup(lease, 0, 1, 2).settle(t)
	w.wantReady(t, true, true, false)
}

func TestG5SitOutLastsTheNamespacesLease(t *testing.T) {
	for _, keepData := range []bool{false, true} {
		w, _ := founded(t, 3)
		w.restart(1, keepData)
		w.newGroup(lease/10, 0, 1, 2).settle(t, 1, 2)
		w.wantSitOut(t, 1, lease)
	}
}

func TestG5LoneEmptyNodeIsToldNothingByANewcomer(t *testing.T) {
	w, _ := founded(t, 3)
	w.restart(1, false)
	g := w.newGroup(lease/10, 0, 1, 2)
	g.settle(t, 1)
	w.pass(time.Hour)
	g.settle(t, 1)
	w.wantReady(t, true, false, true)
}

func TestG5FirstStartWithANodeDown(t *testing.T) {
	w := newWorld(3)
	g := w.newGroup(lease, 0, 1, 2)
	g.settle(t, 0, 1)
	w.pass(lease - tick)
	g.settle(t, 0, 1)
	w.wantSitOut(t, 0, tick)

	w.pass(tick)
	g.settle(t, 0, 1)
	if !w.marker(0).CaughtUp || !w.marker(1).CaughtUp {
		t.Fatalf("after a lease: %+v and %+v", *w.marker(0), *w.marker(1))
	}
	w.restart(2, false)
	g.settle(t)
	w.wantSitOut(t, 2, lease)
}

func TestG5GroupThatKnewTheNamespaceNeverFoundsItAgain(t *testing.T) {
	w, g := founded(t, 3)
	for i := range 3 {
		w.restart(i, false)
	}
	g.settle(t)
	w.newGroup(lease/10, 0, 1, 2).settle(t)
	for i := range 3 {
		w.wantSitOut(t, i, lease)
	}
}

func TestG5FoundingByANewcomerIsTakenBack(t *testing.T) {
	w := newWorld(1)
	veteran := w.newGroup(lease, 0)
	veteran.settle(t)
	w.restart(0, false)
	w.newGroup(lease/10, 0).settle(t)
	w.wantReady(t, true)
	veteran.settle(t)
	w.wantSitOut(t, 0, lease)
}

func TestG6RacingProposalsGiveTheLongest(t *testing.T) {
	w := newWorld(3)
	short, long := w.newGroup(lease, 0, 1, 2), w.newGroup(2*lease, 0, 1, 2)
	short.probe(0, 1)
	long.probe()
	short.settle(t)
	long.settle(t)
	if short.Lease != 2*lease || long.Lease != 2*lease {
		t.Errorf("the leases are %v and %v", short.Lease, long.Lease)
	}
}

func (w *world) retiredOn(witness, leaver int) bool {
	return slices.ContainsFunc(w.marker(witness).Retired, func(d store.Departure) bool { return d.Who == w.marker(leaver).Incarnation() })
}

// Server 3 came up earlier, and the time before its enrolment must not count.
func TestReplacementSitsOutALeaseFromTheRetirement(t *testing.T) {
	w, straggler := founded(t, 4)
	w.restart(3, false)
	w.pass(lease / 2)
	updated := w.newGroup(lease, 0, 1, 3)
	for updated.probe() && !w.retiredOn(0, 2) {
		continue
	}
	w.pass(lease / 4)
	updated.settle(t)
	w.wantSitOut(t, 3, lease)

	straggler.settle(t)
	for _, witness := range []int{0, 1, 3} {
		if !w.retiredOn(witness, 2) || w.retiredOn(witness, 3) {
			t.Errorf("server %d has %+v", witness, w.marker(witness).Terms)
		}
	}
}

func TestDeparturesAreBounded(t *testing.T) {
	w, g := founded(t, 3)
	for range 200 {
		w.restart(0, false)
		g.settle(t)
	}
	if n := len(w.marker(1).Retired); n == 0 || n > 64 {
		t.Errorf("the marker lists %d departures", n)
	}
}
