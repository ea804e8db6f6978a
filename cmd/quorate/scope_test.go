package main

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/recipe/election"
)

func TestLeaderIsListedAndRevokedByItsScope(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	leadership := site.Value(election.New(h.connect(), "primary").Campaign(site.Context(t), "here"))(t)
	h.run(0, "ls").stdout.has("election  primary  held by")
	site.Eventually(t, "who gives the hint, which it leaves out if the node is slow", func() bool {
		unscoped := h.run(0, "who", "primary")
		unscoped.stdout.is("primary is free\n")
		return strings.Contains(unscoped.stderr.String(), "--scope election")
	})
	h.run(0, "who", "other").stderr.lacks("--scope")
	h.run(0, "who", "--scope", "election", "--json", "primary").stdout.has(`"scope":"election"`, `"mode":"write"`)
	h.run(0, "revoke", "--scope", "election", "primary").stdout.has("revoked")
	site.Receive(t, "the leader is told", leadership.Done())
}

func TestLatchSubcommandsKeepToTheirScope(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	h.run(0, "latch", "create", "--scope", "ours", "ready", "1")
	h.run(65, "latch", "show", "ready")
	h.run(0, "latch", "arrive", "--scope", "ours", "ready")
	h.run(0, "latch", "wait", "--scope", "ours", "ready")
	h.run(0, "latch", "show", "--scope", "ours", "--json", "ready").stdout.has(`"scope":"ours"`)
}
