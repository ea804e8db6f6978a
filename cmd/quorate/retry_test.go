//go:build unix

package main

import (
	"testing"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
)

func TestTimeoutWaitsForServersThatAreNotUpYet(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	server.Kill()
	h := newHostAt(t, server.Addr()).with(shortLease)
	locker := h.startAtTerminal(binary, "lock", "-w", "1m", "a", "echo", "ran")
	creator := h.start("latch", "create", "-w", "1m", "b", "1")

	h.run(69, "lock", "a", "true")
	h.run(69, "latch", "create", "b", "1")
	h.run(69, "lock", "-w", "0", "-E", "0", "a", "true").stderr.has(server.Addr())
	h.run(69, "lock", "-w", "0.3", "-E", "0", "a", "true").stderr.has(server.Addr())

	locker.stdout.await("waiting: no quorum")
	site.Must(t, server.RestartEmpty())
	locker.expect(0).stdout.has("ran")
	creator.expect(0).quiet()
}
