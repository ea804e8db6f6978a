package latch_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

// With QUORATE_FULL_SCALE=1 these tests run at the sizes that the library is
// meant for. With -v they print their times, which they never assert.
var fullScale = os.Getenv("QUORATE_FULL_SCALE") == "1"

const callers = 1000

func scaled(modest, full int) int {
	if fullScale {
		return full
	}
	return modest
}

// newScaleFixture has nodes that log each command of a millisecond or more.
func newScaleFixture(t *testing.T) *fixture {
	t.Helper()
	slowLog := []string{"--slowlog-log-slower-than", "1000", "--slowlog-max-len", "100000"}
	s := newFixture(site.New(t, site.Options{Lease: 2 * time.Second, Real: true, ServerArgs: slowLog}))
	s.ctx = site.Within(t, time.Duration(scaled(3, 20))*time.Minute)
	return s
}

// measure logs how long a step took, the script calls that the given nodes
// found slow, and the memory in use after it.
func (s *fixture) measure(what string, nodes []int, step func()) {
	s.T.Helper()
	for _, node := range nodes {
		site.Must(s.T, s.Admin(node).Do(s.ctx, "SLOWLOG", "RESET").Err())
	}
	start, cpuBefore := time.Now(), s.cpuTime(nodes[len(nodes)-1])
	step()
	took, cpu := time.Since(start), s.cpuTime(nodes[len(nodes)-1])-cpuBefore

	var longest time.Duration
	overTenMillis := 0
	for _, node := range nodes {
		entries, err := s.Admin(node).SlowLogGet(s.ctx, 100000).Result()
		site.Must(s.T, err)
		for _, entry := range entries {
			longest = max(longest, entry.Duration)
			if entry.Duration > 10*time.Millisecond {
				overTenMillis++
			}
		}
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	nodeMiB := s.statistic(nodes[0], "Memory", "used_memory") / (1 << 20)
	s.T.Logf("%s: %v; longest call %v, %d over 10ms; a node: %v of CPU, %.0f MiB; heap: %d MiB",
		what, took.Round(time.Millisecond), longest, overTenMillis, cpu.Round(time.Millisecond), nodeMiB, memory.HeapAlloc>>20)
}

// cpuTime, unlike the other times, hardly grows with the machine's load.
func (s *fixture) cpuTime(node int) time.Duration {
	s.T.Helper()
	seconds := s.statistic(node, "CPU", "used_cpu_user") + s.statistic(node, "CPU", "used_cpu_sys")
	return time.Duration(seconds * float64(time.Second))
}

var allNodes = []int{0, 1, 2}

func TestScaleArrivals(t *testing.T) {
	t.Parallel()
	ids := numbered(scaled(2_400, 1_000_000))
	countThroughAnOutage(t, ids, func(p party) *latch.Latch { return p.create("job", len(ids), neverRenewed) })
}

func TestScaleNamedIDs(t *testing.T) {
	t.Parallel()
	ids := numbered(scaled(1_200, 100_000))
	countThroughAnOutage(t, ids, func(p party) *latch.Latch { return p.createNamed("job", ids, neverRenewed) })
}

// countThroughAnOutage brings a quarter of the ids each with all nodes up, with
// one down, during its repair, and with the repaired node in every majority.
func countThroughAnOutage(t *testing.T, ids []string, create func(party) *latch.Latch) {
	s := newScaleFixture(t)
	p, last := s.join(), len(ids)-1
	var waiter *latch.Latch
	s.measure("create", allNodes, func() { waiter = create(p) })
	workers := []*latch.Latch{create(s.join()), s.join().attach("job")}
	quarters := slices.Collect(slices.Chunk(ids[:last], len(ids)/4))
	bring := func(ids []string) {
		site.Must(t, inParallel(len(ids), callers, func(i int) error { return workers[i%2].Arrive(s.ctx, ids[i]) }))
	}
	label := fmt.Sprintf("%d arrivals, ", len(quarters[0]))

	s.measure(label+"all nodes up", allNodes, func() { bring(quarters[0]) })
	s.Kill(0)
	s.measure(label+"a node down", []int{1, 2}, func() { bring(quarters[1]) })
	s.Restart(0)
	s.measure(label+"and the node's repair", allNodes, func() {
		bring(quarters[2])
		p.AwaitFullService()
	})
	s.Kill(1)
	s.measure(label+"another node down", []int{0, 2}, func() { bring(quarters[3]) })

	s.measure("Count", []int{0, 2}, func() { s.pending(1, waiter) })
	s.measure("Arrived", []int{0, 2}, func() { s.lists(waiter.Arrived, ids[:last]...) })
	if s.inspect(waiter).Named {
		s.measure("Missing", []int{0, 2}, func() { s.lists(waiter.Missing, ids[last]) })
	}
	s.measure("the last arrival and Reset", []int{0, 2}, func() {
		s.arrive(workers[0], ids[last])
		s.opens(waiter)
		s.pending(len(ids), s.reset(waiter))
	})
}

// idleTraffic returns the bytes that a node receives while l is waited for in vain.
func (s *fixture) idleTraffic(l *latch.Latch) int {
	s.T.Helper()
	before := s.statistic(0, "Stats", "total_net_input_bytes")
	site.WantErrorText(s.T, l.Wait(site.Within(s.T, 2*time.Second)), "deadline exceeded")
	return int(s.statistic(0, "Stats", "total_net_input_bytes") - before)
}

// usesFewSockets allows a connection for calls and one for pushes, per node.
func (p party) usesFewSockets() {
	p.fixture.T.Helper()
	site.Eventually(p.fixture.T, "the group has two connections per node", func() bool { return p.OpenSockets() <= 2*len(allNodes) })
}

func TestScaleWaiters(t *testing.T) {
	t.Parallel()
	s := newScaleFixture(t)
	p, worker := s.join(), s.join().create("start", 1, neverRenewed)
	handles := make([]*latch.Latch, scaled(1_000, 10_000))
	s.measure(fmt.Sprintf("attach %d handles", len(handles)), allNodes, func() {
		site.Must(t, inParallel(len(handles), callers, func(i int) (err error) {
			handles[i], err = latch.Attach(s.ctx, p.Group, "start")
			return err
		}))
	})
	waiting := background(t, func() error {
		return cmp.Or(together(len(handles), func(i int) error { return handles[i].Wait(s.ctx) })...)
	})
	s.costsLittleWhenIdle(p, handles)
	s.measure("wake them", allNodes, func() {
		site.Must(t, worker.CountDown(s.ctx))
		site.Must(t, waiting())
	})
}

func (s *fixture) costsLittleWhenIdle(p party, handles []*latch.Latch) {
	s.T.Helper()
	// One read of a latch takes more than 20 bytes, and the first seconds still
	// hold the reads of those that have just changed.
	least := s.idleTraffic(handles[0])
	for try := 0; try < scaled(0, 2) || least > 20*len(handles); try++ {
		if try == 5 {
			s.T.Fatalf("%d idle handles send a node %d bytes in 2s, as if each polled", len(handles), least)
		}
		least = min(least, s.idleTraffic(handles[0]))
	}
	p.usesFewSockets()
	s.T.Logf("idle: %d connections, %d bytes to a node in 2s", p.OpenSockets(), least)
}

// It counts goroutines, so it is not parallel.
func TestScaleOpenLatches(t *testing.T) {
	s := newScaleFixture(t)
	p, worker, names := s.join(), s.join(), numbered(scaled(450, 10_000))
	handles, goroutines := make([]*latch.Latch, len(names)), runtime.NumGoroutine()
	s.measure(fmt.Sprintf("create %d latches", len(names)), allNodes, func() {
		site.Must(t, inParallel(len(names), callers, func(i int) (err error) {
			handles[i], err = latch.New(s.ctx, p.Group, names[i], 1, neverRenewed)
			return err
		}))
	})
	s.costsLittleWhenIdle(p, handles)
	site.Eventually(s.T, "idle latches have no goroutines", func() bool { return runtime.NumGoroutine() < goroutines+100 })
	s.measure("open them", allNodes, func() {
		site.Must(t, inParallel(len(names), callers, func(i int) error {
			l, err := latch.Attach(s.ctx, worker.Group, names[i])
			if err != nil {
				return err
			}
			return l.CountDown(s.ctx)
		}))
		s.opens(handles...)
	})
}

func TestScaleG5CatchUpWhileOtherWorkGoesOn(t *testing.T) {
	t.Parallel()
	s := newScaleFixture(t)
	p, names := s.join(), numbered(scaled(200, 100_000))
	s.measure(fmt.Sprintf("create %d half-counted latches", len(names)), allNodes, func() {
		site.Must(t, inParallel(len(names), callers, func(i int) error {
			l, err := latch.New(s.ctx, p.Group, names[i], 2, neverRenewed)
			if err != nil {
				return err
			}
			return errors.Join(l.Arrive(s.ctx, "a"), l.Close())
		}))
	})
	other := p.createOpen("other work", neverRenewed)
	var latencies []time.Duration
	for i := range 2 {
		s.Restart(i)
		s.measure(fmt.Sprintf("quarantine and catch-up of node %d", i), allNodes, func() {
			site.Eventually(s.T, "the node rejoins", func() bool {
				start := time.Now()
				site.Must(t, other.CountDown(s.ctx))
				latencies = append(latencies, time.Since(start))
				return !slices.ContainsFunc(p.Status().Nodes, func(n node.NodeStatus) bool { return !n.InService })
			})
		})
	}
	slices.Sort(latencies)
	t.Logf("%d count-downs meanwhile: median %v, longest %v", len(latencies), latencies[len(latencies)/2], slices.Max(latencies))

	// Both nodes that are left have lost everything once.
	s.Kill(2)
	s.measure("List", []int{0, 1}, func() {
		listed := p.list()
		site.Equal(t, "latches", len(listed), len(names)+1)
		for i, name := range names {
			site.Equal(t, "Info", listed[i], latch.Info{Name: name, Count: 2, Arrived: 1, TTL: 24 * time.Hour})
		}
		site.Equal(t, "other work", listed[len(names)].Arrived, len(latencies))
	})
}
