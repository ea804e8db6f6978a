//go:build unix

package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
)

func TestCountedLatchOpensOnTheLastArrival_A1_A2_A4_A5(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	h.run(0, "latch", "create", "job", "3").quiet()
	waiter := h.start("latch", "wait", "job")
	h.run(0, "latch", "arrive", "job").quiet()
	h.run(0, "latch", "arrive", "job", "one")
	h.run(0, "latch", "arrive", "job", "one")
	h.run(0, "latch", "create", "job", "3")
	h.run(65, "latch", "create", "job", "4")
	h.run(1, "latch", "wait", "-w", "0", "job").stderr.has("2 of 3 arrived")
	r := decode[latchReport](h.run(0, "latch", "arrive", "--json", "job"))
	if r.State != stateOpen || r.Arrived != 3 {
		t.Errorf("after the last arrival: %+v", r)
	}
	waiter.expect(0).quiet()
	h.run(0, "latch", "wait", "-w", "0", "job").quiet()
	h.run(0, "latch", "wait", "--json", "job").stdout.has(`"state":"open"`)
}

func TestNamedLatchSaysWhoIsMissing(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	h.run(0, "latch", "create", "ready", "--ids", " db, web 1,", "--ids", "api")
	h.run(0, "latch", "arrive", "ready", "db")
	h.run(65, "latch", "arrive", "ready", "dbb")
	h.run(65, "latch", "arrive", "ready")
	h.run(1, "latch", "wait", "-w", "0.2", "ready").stderr.has("not open after 200ms:", "missing api, web 1")
	h.run(9, "latch", "wait", "ready", "--timeout", "10ms", "-E", "9", "--json").stdout.has(`"missing":["api","web 1"]`)
	h.run(0, "latch", "show", "ready").stdout.has("1 of 3", "arrived   db", "missing   api, web 1", "24h")
	r := decode[latchReport](h.run(0, "latch", "show", "--json", "ready"))
	if r.State != stateWaiting || *r.Count != 3 || !slices.Equal(r.ArrivedIDs, []string{"db"}) || *r.TTLSeconds != 24*60*60 {
		t.Errorf("show: %+v", r)
	}
	site.Eventually(t, "the name is completed, in the second that this may take", func() bool {
		return strings.Contains(h.run(0, "__complete", "latch", "wait", "re").stdout.String(), "ready\n")
	})
}

func TestUnknownLatchIsNeverOpen_A1(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1)
	for _, subcommand := range []string{"wait", "arrive", "show", "reset", "delete"} {
		h.run(65, "latch", subcommand, "nowhere").stderr.has("nowhere")
	}
	h.run(65, "latch", "abort", "nowhere", "why")
}

func TestWaitersFailWithTheirRound_A6(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	h.run(0, "latch", "create", "job", "1", "--ttl", "forever")
	fail := func(args ...string) *process {
		waiter := h.startAtTerminal(binary, "latch", "wait", "--json", "job")
		waiter.stdout.await("0 of 1 arrived")
		h.run(0, append([]string{"latch"}, args...)...).quiet()
		return waiter.expect(65)
	}
	fail("reset", "job").stdout.has("reset", `"state":"failed"`)
	fail("abort", "job", "disk full").stdout.has("disk full")
	h.run(65, "latch", "wait", "-w", "0", "job").stderr.has("disk full")
	h.run(65, "latch", "arrive", "job")
	h.run(0, "latch", "show", "job").stdout.has("failed", "disk full", "forever")
	h.run(0, "latch", "reset", "--json", "job").stdout.has(`"state":"waiting","round":2`)
	fail("delete", "job").stdout.has("deleted")
	h.run(0, "latch", "create", "job", "0")
	h.run(0, "latch", "wait", "job")
	h.run(0, "latch", "delete", "--json", "job").stdout.has(`"state":"deleted"`)
}

func TestLatchDeadlineAndTTL_A7(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	h.run(0, "latch", "create", "late", "--ids", "db", "--deadline", "0.5")
	h.run(65, "latch", "wait", "late").stderr.has("deadline", "missing db")
	h.run(0, "latch", "create", "dated", "1", "--deadline", "2100-01-02T03:04:05Z", "--json").stdout.has(`"deadline":"2100-01-0`)
	h.run(0, "latch", "create", "brief", "1", "--ttl", "1s")
	group := h.connect()
	site.Eventually(t, "the latch expires", func() error {
		for info, err := range latch.List(t.Context(), group) {
			site.Must(t, err)
			if info.Name == "brief" {
				return errors.New("it is still listed")
			}
		}
		return nil
	})
	site.Equal(t, "latches", len(decode[listReport](h.run(0, "ls", "--json")).Latches), 2)
	h.run(65, "latch", "wait", "brief")
}
