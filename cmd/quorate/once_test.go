//go:build unix

package main

import (
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/rwlock"
)

func TestOnceRunsUntilItHasSucceeded(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	h.run(64, "once", "job", "--", "true").stderr.has("missing --keep")
	h.run(64, "once", "--keep", "0", "job", "--", "true").stderr.has("--keep must be")
	h.run(64, "once", "--keep", "1h", "job").stderr.has("quorate once NAME -- COMMAND")
	h.run(7, "once", "--keep", "1h", "job", "-c", "exit 7").quiet()
	h.run(127, "once", "--keep", "1h", "job", "no-such-command")
	h.run(0, "once", "job", "--keep", "Forever", "-c", `test "$QUORATE_TOKEN" -gt 0 && echo ran`).stdout.is("ran\n")
	h.run(0, "once", "--keep", "1h", "job", "--", "echo", "again").quiet()
	h.run(0, "latch", "delete", "--scope", "once", "job")
	h.run(0, "once", "--keep", "1h", "job", "--", "echo", "forgotten").stdout.is("forgotten\n")
}

func TestOnceWaitersShareTheRunnersFate(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	lock := rwlock.New(h.connect(), "job", rwlock.WithScope("once"))
	start := func(script string) *process { return h.start("once", "--keep", "1h", "job", "-c", script) }
	awaitWaiter := func() {
		site.Eventually(t, "somebody waits", func() bool { return len(site.Value(lock.Inspect(t.Context()))(t).Waiters) == 1 })
	}

	runner := start("echo running; read line; exit 3")
	runner.stdout.await("running")
	h.run(9, "once", "--keep", "1h", "-w", "0", "-E", "9", "job", "true").quiet()
	waiter := start("echo ran")
	awaitWaiter()
	runner.send("go\n")
	runner.expect(3)
	waiter.expect(65).stderr.has("exited with 3")

	runner = start("echo running; read line")
	runner.stdout.await("running")
	waiter = start("echo took over")
	awaitWaiter()
	site.Value(lock.Revoke(t.Context()))(t)
	runner.expect(75)
	waiter.expect(0).stdout.is("took over\n")
}

func TestOnceWaiterTakesOverAfterCtrlC(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	lock := rwlock.New(h.connect(), "job", rwlock.WithScope("once"))
	runner := h.startAtTerminal(binary, "once", "--keep", "1h", "job", "-c", "echo running; read line")
	runner.stdout.await("running")
	waiter := h.start("once", "--keep", "1h", "job", "echo", "took over")
	site.Eventually(t, "somebody waits", func() bool { return len(site.Value(lock.Inspect(t.Context()))(t).Waiters) == 1 })
	runner.send(ctrlC)
	runner.expect(130)
	waiter.expect(0).stdout.is("took over\n")
}
