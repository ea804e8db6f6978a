package main

import (
	"testing"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
)

func TestClusterURLAndShards_C1(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t, "--cluster-enabled", "yes", "--requirepass", "open,sesame")
	site.Must(t, server.Admin().ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	site.Eventually(t, "the Cluster is up", func() error { return server.Admin().Del(t.Context(), "any").Err() })
	h := newHostAt(t, "redis+cluster://:open%2Csesame@"+server.Addr()+"?addr="+server.Addr())

	refused := h.with("QUORATE_SHARDS= 3\n").run(78, "init")
	refused.stderr.has("slot 15712", "slot 4789", "on one primary", "--shards")
	refused.stderr.lacks("sesame")
	h.with("QUORATE_SHARDS=three").run(78, "ls").stderr.has("QUORATE_SHARDS")
	h.run(78, "ls", "--shards", "3", "--addrs", server.Addr()).stderr.has("--shards", "redis+cluster://")

	h.run(0, "init")
	h.run(0, "lock", "a", "true")
	status := h.run(0, "status")
	status.stdout.has("(primary " + server.Addr() + ")")
	status.stdout.lacks("sesame")
}
