//go:build unix

package main

import (
	"slices"
	"testing"
)

func TestCountedLatchOpensOnTheLastArrival_A1_A2_A4_A5(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.run(0, "latch", "create", "job", "3").quiet()
	waiter := s.start("latch", "wait", "job")
	s.run(0, "latch", "arrive", "job").quiet()
	s.run(0, "latch", "arrive", "job", "one")
	s.run(0, "latch", "arrive", "job", "one")
	s.run(0, "latch", "create", "job", "3")
	s.run(65, "latch", "create", "job", "4")
	s.run(1, "latch", "wait", "-w", "0", "job").stderr.has("2 of 3 arrived")
	if r := decode[latchReport](s.run(0, "latch", "arrive", "--json", "job")); r.State != stateOpen || r.Arrived != 3 {
		t.Errorf("after the last arrival: %+v", r)
	}
	waiter.expect(0).quiet()
	s.run(0, "latch", "wait", "-w", "0", "job").quiet()
	s.run(0, "latch", "wait", "--json", "job").stdout.has(`"state":"open"`)
}

func TestNamedLatchSaysWhoIsMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.run(0, "latch", "create", "ready", "--ids", " db, web 1,", "--ids", "api")
	s.run(0, "latch", "arrive", "ready", "db")
	s.run(65, "latch", "arrive", "ready", "dbb")
	s.run(65, "latch", "arrive", "ready")
	s.run(1, "latch", "wait", "-w", "0.2", "ready").stderr.has("not open after 200ms:", "missing api, web 1")
	s.run(9, "latch", "wait", "ready", "--timeout", "10ms", "-E", "9", "--json").stdout.has(`"missing":["api","web 1"]`)
	s.run(0, "latch", "show", "ready").stdout.has("1 of 3", "arrived   db", "missing   api, web 1", "24h")
	r := decode[latchReport](s.run(0, "latch", "show", "--json", "ready"))
	if r.State != stateWaiting || *r.Count != 3 || !slices.Equal(r.ArrivedIDs, []string{"db"}) || *r.TTLSeconds != 24*60*60 {
		t.Errorf("show: %+v", r)
	}
	s.run(0, "__complete", "latch", "wait", "re").stdout.has("ready\n")
}

func TestUnknownLatchIsNeverOpen_A1(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	for _, verb := range []string{"wait", "arrive", "show", "reset", "delete"} {
		s.run(65, "latch", verb, "nowhere").stderr.has("nowhere")
	}
	s.run(65, "latch", "abort", "nowhere", "why")
}

func TestWaitersFailWithTheirRound_A6(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.run(0, "latch", "create", "job", "1", "--ttl", "forever")
	fail := func(args ...string) *process {
		waiter := s.startAtTerminal(binary, "latch", "wait", "--json", "job")
		waiter.stdout.await("0 of 1 arrived")
		s.run(0, append([]string{"latch"}, args...)...).quiet()
		return waiter.expect(65)
	}
	fail("reset", "job").stdout.has("reset", `"state":"failed"`)
	fail("abort", "job", "disk full").stdout.has("disk full")
	s.run(65, "latch", "wait", "-w", "0", "job").stderr.has("disk full")
	s.run(65, "latch", "arrive", "job")
	s.run(0, "latch", "show", "job").stdout.has("failed", "disk full", "forever")
	s.run(0, "latch", "reset", "--json", "job").stdout.has(`"state":"waiting","round":2`)
	fail("delete", "job").stdout.has("deleted")
	s.run(0, "latch", "create", "job", "0")
	s.run(0, "latch", "wait", "job")
	s.run(0, "latch", "delete", "--json", "job").stdout.has(`"state":"deleted"`)
}

func TestLatchDeadlineAndTTL_A7(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3)
	s.run(0, "latch", "create", "late", "--ids", "db", "--deadline", "0.5")
	s.run(65, "latch", "wait", "late").stderr.has("deadline", "missing db")
	s.run(0, "latch", "create", "dated", "1", "--deadline", "2100-01-02T03:04:05Z", "--json").stdout.has(`"deadline":"2100-01-0`)
	s.run(0, "latch", "create", "brief", "1", "--ttl", "1s")
	eventually(t, "the latch expires", func() bool { return len(decode[listReport](s.run(0, "ls", "--json")).Latches) == 2 })
	s.run(65, "latch", "wait", "brief")
}
