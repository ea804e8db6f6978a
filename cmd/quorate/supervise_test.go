//go:build unix

package main

import (
	"syscall"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
)

// stubborn is a command whose child outlives it, survives TERM, and keeps
// overwriting a file for as long as it lives.
const stubborn = `(trap 'echo got TERM' TERM; echo ready; while :; do echo old > owner; sleep 0.02; done) 2>/dev/null & wait`

// successor fails if a stubborn command is still at work.
const successor = `echo new > owner; sleep 0.3; test "$(cat owner)" = new`

func TestCommandOutlastsManyLeases_L2(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, "QUORATE_LEASE=5")
	p := h.start("lock", "a", "-c", "echo ready; sleep 11")
	p.stdout.await("ready")
	h.nodes.Kill(0)
	p.expect(0).stderr.is("")
}

func TestUnrenewedLeaseEndsTheCommand_L2(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, shortLease)
	p := h.start("lock", "a", "-c", stubborn)
	p.stdout.await("ready")
	h.nodes.Pause(0)
	h.nodes.Pause(1)
	p.expect(75).stdout.is("ready\ngot TERM\n")
	p.stderr.has("could not be renewed")
}

func TestRevokedCommandIsGoneBeforeTheNextEnters_L1(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, shortLease)
	p := h.start("lock", "--identity", "alice", "a", "-c", stubborn)
	p.stdout.await("ready")
	next := h.start("lock", "a", "-c", successor)
	h.awaitWaiters("a", 1)
	h.run(0, "revoke", "a").stdout.has("revoked alice")
	next.expect(0)
	p.expect(75).stdout.is("ready\ngot TERM\n")
	p.stderr.has("revoked")
}

func TestRevokedCommandThatObeysFreesTheLockAtOnce(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, "QUORATE_LEASE=10m")
	p := h.start("lock", "a", "-c", "trap 'exit 0' TERM; echo ready; while :; do sleep 0.05; done")
	p.stdout.await("ready")
	r := decode[revokeReport](h.run(0, "revoke", "--json", "a"))
	if len(r.Revoked) != 1 {
		t.Errorf("revoke: %+v", r)
	}
	p.expect(75)
	h.run(0, "lock", "-n", "a", "true")
}

func TestKilledQuorateTakesTheChildrenAlong(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1, "QUORATE_LEASE=10m")
	p := h.start("lock", "a", "-c", stubborn)
	p.stdout.await("ready")
	h.run(1, "lock", "-n", "a", "true")
	site.Must(t, syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL))
	p.expect(-1)
}

func TestStoppedQuorateDoesNotLetTheCommandRunOn_L1(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3, shortLease)
	p := h.start("lock", "a", "-c", stubborn)
	p.stdout.await("ready")
	next := h.start("lock", "a", "-c", successor)
	h.awaitWaiters("a", 1)
	p.signal(syscall.SIGSTOP)
	next.expect(0)
	p.signal(syscall.SIGCONT)
	p.expect(75)
}

func TestChildrenThatOutlastTheCommandAreEndedUnderTheLock(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	p := h.start("lock", "a", "-c", "("+stubborn+") & read line; exit 4")
	p.stdout.await("ready")
	next := h.start("lock", "a", "-c", successor)
	h.awaitWaiters("a", 1)
	p.send("\n")
	next.expect(0)
	p.expect(4).stdout.has("got TERM")
}

func TestCloseFlagLeavesChildrenRunning(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	p := h.start("lock", "-o", "a", "-c", `exec 3<&0; (read line <&3; echo "$line") &`)
	<-p.exited
	h.run(0, "lock", "-n", "a", "true")
	p.send("still here\n")
	p.expect(0).stdout.is("still here\n")
}
