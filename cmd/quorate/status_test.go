//go:build unix

package main

import "testing"

func TestStatusCountsSpareNodes_G3(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	h.run(0, "status", "--wait-safe").stdout.has(append(h.addrs, "3 of 3 in service, 1 more may fail")...)
	h.nodes.Kill(1)
	h.run(0, "status").stdout.has("unreachable", "2 of 3 in service, none may fail")
	r := decode[statusReport](h.run(0, "status", "--json"))
	if !r.Quorum || r.Safe || r.Spare != 0 || r.Nodes[1].Reachable {
		t.Errorf("with one node down: %+v", r)
	}
	h.run(1, "status", "--wait-safe", "-w", "0.3").stderr.has(h.addrs[1])

	h.nodes.Kill(2)
	h.run(69, "status").stderr.has(h.addrs[1:]...)
	h.run(69, "status", "--json").stdout.has(`"quorum":false`)
	h.run(69, "status", "--wait-safe", "-w", "0.3")
	h.run(69, "lock", "-n", "-E", "0", "a", "echo", "ran").stdout.is("")
	h.run(69, "latch", "wait", "a")
	h.run(69, "ls")
}

func TestWaitThatLosesTheQuorumIsNotMerelyBusy_G3(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	h.hold("a")
	h.run(0, "latch", "create", "b", "1")
	latchWaiter := h.startAtTerminal(binary, "latch", "wait", "-w", "5", "b")
	lockWaiter := h.start("lock", "-w", "5", "a", "true")
	latchWaiter.stdout.await("0 of 1")
	h.awaitWaiters("a", 1)
	h.nodes.Kill(0)
	h.nodes.Kill(1)
	lockWaiter.expect(69)
	latchWaiter.expect(69)
}

func TestRollingRestartWithWaitSafeLosesNothing_G5(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, "QUORATE_LEASE=1s")
	h.run(0, "latch", "create", "ready", "--ids", "db,api")
	h.run(0, "latch", "arrive", "ready", "db")
	for i, addr := range h.addrs {
		h.nodes.Kill(i)
		waiter := h.start("status", "--wait-safe", "--json")
		h.nodes.Restart(i)
		r := decode[statusReport](waiter.expect(0))
		if !r.Safe || r.Spare != 1 {
			t.Fatalf("after restarting %s: %+v", addr, r)
		}
	}
	h.run(0, "latch", "show", "--json", "ready").stdout.has(`"missing":["api"]`)
}

func TestChangesAndWaitsOutlastAQuarantine_G3(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, shortLease)
	h.restart(0)
	h.nodes.Kill(1) // latches need no wait while all nodes answer
	revoke := h.start("revoke", "a")
	arrive := h.start("latch", "arrive", "b")
	wait := h.start("latch", "wait", "b")
	revoke.expect(0)
	h.nodes.Restart(1)
	arrive.expect(65).stderr.has("not found")
	wait.expect(65).stderr.has("not found")
	for _, p := range []*process{revoke, arrive, wait} {
		p.stderr.hasOnce("until")
	}
}
