package main

import (
	"context"
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) {
	logging.Disable() // its lines would break those of the benchmarks
	goleak.VerifyTestMain(m)
}

func TestStatistics(t *testing.T) {
	for name, c := range map[string]struct{ got, want float64 }{
		"median of three": {median([]float64{9, 1, 2}), 2},
		"median of four":  {median([]float64{9, 1, 2, 4}), 3},
		"p50":             {percentile([]float64{4, 1, 3, 2}, 50), 2},
		"p99 of a few":    {percentile([]float64{4, 1, 3, 2}, 99), 4},
		"equal shares":    {jain([]int{5, 5, 5, 5}), 1},
		"one takes all":   {jain([]int{7, 0, 0, 0}), 0.25},
		"uneven shares":   {jain([]int{1, 3}), 0.8},
		"nobody gets any": {jain([]int{0, 0}), 0},
	} {
		if math.Abs(c.got-c.want) > 1e-9 {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

// exercise runs a workload in this process, until a brief measurement shows enough or a
// minute has passed. On a busy machine, the workers may not run at all during one.
func exercise(t *testing.T, load workload, c contender, enough func(result) bool) result {
	t.Helper()
	prepared, err := load.prepare(t.Context(), c, servers{})
	if err != nil {
		t.Fatal(err)
	}
	var stop atomic.Bool
	defer stop.Store(true)
	for _, w := range prepared.workers {
		go w.run(t.Context(), &stop)
	}
	deadline := time.Now().Add(time.Minute)
	for {
		res, samples := measure(prepared.workers, 200*time.Millisecond, false)
		res.summarize(prepared.workers, samples)
		if enough(res) || time.Now().After(deadline) {
			return res
		}
	}
}

func hasViolation(res result) bool { return res.Failures.Violation != "" }

// localLock is a contender whose readers and writers take the given locks.
func localLock(read, write sync.Locker) contender {
	lock := func(_ context.Context, _ string, m mode) (unlock, error) {
		l := map[mode]sync.Locker{reading: read, writing: write}[m]
		l.Lock()
		return func(context.Context) error {
			l.Unlock()
			return nil
		}, nil
	}
	return contender{locks: func(context.Context, servers) (lockClient, error) { return shared(lock), nil }}
}

func TestExclusionCheck(t *testing.T) {
	var sound, apart, lax sync.RWMutex
	for name, c := range map[string]struct {
		lock   contender
		broken bool
	}{
		"sound":                 {localLock(sound.RLocker(), &sound), false},
		"readers meet a writer": {localLock(apart.RLocker(), new(sync.Mutex)), true},
		"writers meet":          {localLock(&lax, lax.RLocker()), true},
	} {
		load := lockLoad{clients: 4, goroutines: 1, readers: 2, oneName: true, hold: time.Millisecond}
		enough := func(res result) bool {
			awaitsViolation := c.broken && !hasViolation(res)
			return res.Operations > 0 && !awaitsViolation
		}
		res := exercise(t, load, c.lock, enough)
		if res.Operations == 0 || hasViolation(res) != c.broken {
			t.Errorf("%s: %d operations, violation %q", name, res.Operations, res.Failures.Violation)
		}
	}
}

func TestStarvedWorkerCountsAsWaiting(t *testing.T) {
	var held sync.Mutex
	held.Lock()
	defer held.Unlock()
	showsTheWait := func(res result) bool { return res.WorstWait >= res.Elapsed/2 }
	res := exercise(t, hotName(1, 1, 0), localLock(&held, &held), showsTheWait)
	if !showsTheWait(res) {
		t.Errorf("worst wait %v in a trial of %v", res.WorstWait, res.Elapsed)
	}
}

// alwaysOpen is a latch that waits for nobody and counts nothing.
type alwaysOpen struct{ count int }

func (alwaysOpen) CountDown(context.Context) error      { return nil }
func (l alwaysOpen) Count(context.Context) (int, error) { return l.count, nil }
func (alwaysOpen) Wait(context.Context) error           { return nil }
func (alwaysOpen) Close() error                         { return nil }

func TestLatchChecks(t *testing.T) {
	broken := contender{latches: func(context.Context, servers) (latchClient, error) {
		return func(_ context.Context, _ string, count int) (latchHandle, error) { return alwaysOpen{count}, nil }, nil
	}}
	res := exercise(t, cycleLoad{cycles: 1, parties: 2, work: time.Millisecond}, broken, hasViolation)
	if !hasViolation(res) {
		t.Error("an early opening went unnoticed")
	}
	prepared, err := countDownLoad{goroutines: 1}.prepare(t.Context(), broken, servers{})
	if err != nil {
		t.Fatal(err)
	}
	if prepared.workers[0].operation(t.Context()) != nil || prepared.audit(t.Context()) == nil {
		t.Error("a lost count-down went unnoticed")
	}
}

func TestRatioIsToTheFastestRival(t *testing.T) {
	ran := func(name string, k kind, rates ...int) *record {
		rec := &record{contender: contender{name: name, kind: k}}
		for _, operations := range rates {
			rec.results = append(rec.results, result{Elapsed: time.Second, Operations: operations})
		}
		return rec
	}
	races := []race{{
		row: row{
			name:       "r",
			contenders: lockContenders,
			headlines:  []headline{faster(theBest).want(atLeast(4)), faster(named("absent")), own(rate)},
		},
		records: []*record{
			ran(quorateName, ours, 1, 300, 900),
			ran("slow", rival, 50),
			ran("fast", rival, 100),
			ran("lone", oneRedis, 999),
		},
	}}
	var report strings.Builder
	printRaces(&report, races, options{})
	const want = "| r | rate | fast | 3x | at least 4 | **no** |\n| r | ops/s |  | 300 |  |  |\n\n"
	if !strings.Contains(report.String(), want) {
		t.Errorf("no %q in:\n%s", want, &report)
	}
	chart := drawChart(races)
	if xml.Unmarshal(chart, new(struct{})) != nil || strings.Count(string(chart), ", against ") != 1 {
		t.Errorf("want well-formed XML with one bar:\n%s", chart)
	}
}

func TestTargets(t *testing.T) {
	for name, c := range map[string]struct{ got, want string }{
		"on the lower bound":   {got: atLeast(2).mark(2), want: "yes"},
		"below it":             {got: atLeast(2).mark(1.9), want: "**no**"},
		"on the upper bound":   {got: atMost(0).mark(0), want: "yes"},
		"above it":             {got: atMost(0).mark(1), want: "**no**"},
		"nothing over nothing": {got: atMost(1.5).mark(math.NaN()), want: "**no**"},
		"a baseline of zero":   {got: atLeast(1).mark(math.Inf(1)), want: "**no**"},
		"no target":            {got: target{}.mark(1), want: ""},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}

// A trial finds its row and its contender by name, and so does a scenario's process.
func TestNamesAreUnique(t *testing.T) {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
		if len(distinct(r.contenders)) != len(r.contenders) {
			t.Errorf("%s has two contenders of one name", r.name)
		}
	}
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	slices.Sort(names)
	if len(slices.Compact(slices.Clone(names))) != len(names) {
		t.Errorf("a name is repeated in %v", names)
	}
}
