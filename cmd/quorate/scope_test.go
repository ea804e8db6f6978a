package main

import (
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/recipe/election"
)

func TestLeaderIsListedAndRevokedByItsScope(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	leadership := site.Value(election.New(h.connect(), "primary").Campaign(site.Context(t), "here"))(t)
	h.run(0, "ls").stdout.has("election  primary  held by")
	h.run(0, "who", "primary").stdout.is("primary is free\n")
	h.run(0, "who", "--scope", "election", "--json", "primary").stdout.has(`"scope":"election"`, `"mode":"write"`)
	h.run(0, "revoke", "--scope", "election", "primary").stdout.has("revoked")
	site.Receive(t, "the leader is told", leadership.Done())
}
