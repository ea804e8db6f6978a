//go:build unix

package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func TestLockWaitsOutAQuarantineAndSaysSoOnce(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, shortLease)
	h.restart(0, 1)
	var runs []*process
	for _, args := range [][]string{{"-n", "a"}, {"-sn", "b"}, {"-n", "-w", "30", "c"}, {"d"}} {
		runs = append(runs, h.start(append(append([]string{"lock"}, args...), "echo", "ran")...))
	}
	safe := h.start("status", "--wait-safe")
	for _, p := range runs {
		p.expect(0).stdout.is("ran\n")
	}
	for _, p := range append(runs, safe.expect(0)) {
		p.stderr.hasOnce("\n")
		p.stderr.has("waiting until 20", "quarantine")
		p.stderr.lacks("quorate init")
	}
}

func TestFailureByAQuarantineSaysUntilWhen(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, "QUORATE_LEASE=10m")
	h.restart(0)
	h.nodes.Kill(1)
	for _, args := range [][]string{
		{"lock", "-w", "0", "a", "true"}, {"lock", "-w", "0.01", "a", "true"}, {"lock", "-w", "0.3", "a", "true"},
		{"lock", "-n", "-E", "0", "-w", "0.3", "a", "true"},
		{"who", "a"}, {"ls"}, {"status"}, {"status", "--wait-safe", "-w", "0.3"}, {"revoke", "-w", "0.3", "a"},
		{"latch", "create", "-w", "0.3", "b", "1"}, {"latch", "show", "b"}, {"latch", "wait", "-w", "0.3", "b"},
	} {
		h.run(69, args...).stderr.has("until 20", h.addrs[1])
	}

	waiter := h.start("lock", "-n", "a", "true")
	waiter.stderr.await("quarantine")
	h.nodes.Kill(0)
	waiter.expect(69)
}

func TestQuarantineOfAMinorityIsNotMentioned(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, "QUORATE_LEASE=10m")
	h.restart(0)
	h.hold("a")
	h.run(1, "lock", "-n", "a", "true").quiet()
	h.run(1, "lock", "-w", "0.3", "a", "true").quiet()
}

func TestWhichQuarantineBlocks(t *testing.T) {
	t.Parallel()
	soon := time.Now().Add(time.Minute)
	later := time.Now().Add(time.Hour)
	serving := node.NodeStatus{Reachable: true, InService: true}
	down := node.NodeStatus{Err: errors.New("refused")}
	until := func(end time.Time) node.NodeStatus { return node.NodeStatus{Reachable: true, SitsOutUntil: end} }
	retired := func(end time.Time) node.NodeStatus {
		return node.NodeStatus{Reachable: true, Retired: true, SitsOutUntil: end}
	}
	for name, test := range map[string]struct {
		nodes []node.NodeStatus
		want  time.Time
	}{
		"a minority":            {[]node.NodeStatus{serving, serving, until(soon)}, time.Time{}},
		"the first of two":      {[]node.NodeStatus{serving, until(later), until(soon)}, soon},
		"both of two":           {[]node.NodeStatus{down, until(later), until(soon)}, later},
		"too many down":         {[]node.NodeStatus{down, down, until(soon)}, time.Time{}},
		"provisionally retired": {[]node.NodeStatus{serving, down, retired(soon)}, soon},
		"retired for good":      {[]node.NodeStatus{until(soon), down, retired(time.Time{})}, time.Time{}},
	} {
		q, found := blockingQuarantine(node.Status{Nodes: test.nodes})
		if !q.until.Equal(test.want) || found == test.want.IsZero() {
			t.Errorf("%s: found %v, until %v; want %v", name, found, q.until, test.want)
		}
	}
}

func TestFirstStartNamesInitWhichEndsTheWait(t *testing.T) {
	t.Parallel()
	h := newHostAt(t, startUndeclared(t, 3)...).with("QUORATE_LEASE=10m")
	h.run(0, "latch", "create", "b", "1").quiet()
	latchWaiter := h.start("latch", "wait", "b")
	for _, args := range [][]string{{"status"}, {"lock", "-w", "0", "a", "true"}} {
		p := h.run(69, args...)
		p.stderr.has("until 20", "quorate init")
		p.stderr.lacks("node.Init")
		p.stdout.lacks("node.Init")
	}
	waiters := []*process{
		h.start("lock", "a", "true"),
		h.start("lock", "-n", "c", "true"),
		h.start("status", "--wait-safe"),
	}
	for _, p := range waiters {
		p.stderr.await("quorate init")
	}
	r := decode[statusReport](h.run(0, "init", "--json"))
	if !r.Safe || r.LeaseSeconds != 600 {
		t.Errorf("init: %+v", r)
	}
	for _, p := range waiters {
		p.expect(0).stderr.hasOnce("\n")
	}
	h.run(0, "latch", "arrive", "b").quiet()
	latchWaiter.expect(0).quiet()
}

func TestInitNeedsAllNodesAndSparesNoRestart(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, "QUORATE_LEASE=10m")
	h.run(0, "init", "--help").stdout.has("Never run it at each start")
	h.restart(0, 1)
	h.run(0, "init").stderr.has("has been in service", "until 20")
	h.run(69, "lock", "-w", "0", "a", "true")
	h.nodes.Kill(2)
	h.run(69, "init", "--namespace", "other").stderr.has(h.addrs[2])
}

func TestNonblockingLockGivesUpOnAWrongList(t *testing.T) {
	t.Parallel()
	// Giving up takes four leases. Under one this short, a holder outlasts a stall only without a command.
	h := newHost(t, 3, "QUORATE_LEASE=2.5s")
	held := site.Value(rwlock.New(h.connect(), "a").Lock(site.Context(t)))(t)
	wrongList := strings.Join(append(startUndeclared(t, 2), h.addrs[0]), ",")
	p := h.run(69, "lock", "--addrs", wrongList, "-n", "b", "echo", "ran")
	p.stdout.is("")
	p.stderr.has("quarantine", "check the list")
	site.Must(t, held.Unlock(site.Context(t)))
}
