package main

import (
	"time"

	"github.com/quorate/quorate/internal/testkit/redisproc"
)

// A row is a workload, the conditions it runs under, and the figures that sum it up.
type row struct {
	name         string
	about        string
	load         workload
	contenders   []contender // the headlines are about the first
	delayed      bool        // addedDelay on each round trip
	fault        *fault
	stretch      int // how many times longer than usual a trial is; a worst wait cannot exceed its trial
	headlines    []headline
	extraColumns []metric
}

func (r row) subject() string { return r.contenders[0].name }

const addedDelay = time.Millisecond

// A fault hits the last node when the measuring starts.
type fault struct{ inject, heal func(*redisproc.Server) error }

var (
	stopped = &fault{inject: (*redisproc.Server).Pause, heal: (*redisproc.Server).Resume}
	killed  = &fault{inject: kill, heal: (*redisproc.Server).RestartEmpty}
)

func kill(s *redisproc.Server) error {
	s.Kill()
	return nil
}

func ownNames(goroutines int) lockLoad { return lockLoad{clients: 1, goroutines: goroutines} }

func hotName(clients, goroutines int, hold time.Duration) lockLoad {
	return lockLoad{clients: clients, goroutines: goroutines, oneName: true, hold: hold}
}

func readersAndWriters(hold time.Duration) lockLoad {
	return lockLoad{clients: 10, goroutines: 1, readers: 8, oneName: true, hold: hold}
}

func faultHeadlines(ratio float64) []headline {
	return []headline{faster(theBest).want(atLeast(ratio)), own(heapGrowth), own(goroutineGrowth)}
}

func hotHeadlines(ratio float64) []headline {
	return []headline{
		faster(theBest).want(atLeast(ratio)),
		faster(named(etcdName)),
		shorter(worstWait, theBest),
		own(fairness),
	}
}

var rows = []row{
	{
		name:       "lock-1",
		about:      "lock and unlock, 1 goroutine",
		load:       ownNames(1),
		contenders: lockContenders,
		headlines:  []headline{faster(theBest).want(atLeast(0.7))},
	}, {
		name:       "lock-64",
		about:      "64 goroutines, own names",
		load:       ownNames(64),
		contenders: lockContenders,
		headlines:  []headline{faster(theBest).want(atLeast(2.41))},
	}, {
		name:       "lock-512",
		about:      "512 goroutines, own names",
		load:       ownNames(512),
		contenders: lockContenders,
		headlines:  []headline{faster(theBest).want(atLeast(3.33))},
	}, {
		name:       "lock-48x1",
		about:      "48 clients of 1 goroutine, own names",
		load:       lockLoad{clients: 48, goroutines: 1},
		contenders: lockContenders,
		headlines:  []headline{faster(theBest).want(atLeast(0.7))},
	}, {
		name:       "delayed-1",
		about:      "1 goroutine, 1 ms added to each round trip",
		delayed:    true,
		load:       ownNames(1),
		contenders: lockContenders,
		headlines:  []headline{faster(theBest).want(atLeast(0.93))},
	}, {
		name:       "delayed-64",
		about:      "64 goroutines, 1 ms added to each round trip",
		delayed:    true,
		load:       ownNames(64),
		contenders: lockContenders,
		headlines:  []headline{faster(theBest).want(atLeast(1.38))},
	}, {
		name:       "delayed-512",
		about:      "512 goroutines, 1 ms added to each round trip",
		delayed:    true,
		load:       ownNames(512),
		contenders: lockContenders,
		headlines:  []headline{faster(theBest).want(atLeast(2.34))},
	}, {
		name:       "node-stopped",
		about:      "64 goroutines, one node stopped (SIGSTOP)",
		fault:      stopped,
		stretch:    2,
		load:       ownNames(64),
		contenders: lockContenders,
		headlines:  faultHeadlines(3.07),
	}, {
		name:       "node-killed",
		about:      "64 goroutines, one node killed",
		fault:      killed,
		stretch:    2,
		load:       ownNames(64),
		contenders: lockContenders,
		headlines:  faultHeadlines(3.12),
	}, {
		name:       "hot-8-0ms",
		about:      "one name, 8 clients, no hold",
		load:       hotName(8, 1, 0),
		contenders: lockContenders,
		headlines:  hotHeadlines(0.84),
	}, {
		name:       "hot-8-1ms",
		about:      "one name, 8 clients, 1 ms holds",
		stretch:    2,
		load:       hotName(8, 1, time.Millisecond),
		contenders: lockContenders,
		headlines:  hotHeadlines(1.02),
	}, {
		name:       "hot-4x16-0ms",
		about:      "one name, 4 clients of 16 goroutines, no hold",
		stretch:    2,
		load:       hotName(4, 16, 0),
		contenders: lockContenders,
		headlines:  hotHeadlines(1.12),
	}, {
		name:       "hot-4x16-1ms",
		about:      "one name, 4 clients of 16 goroutines, 1 ms holds",
		stretch:    4,
		load:       hotName(4, 16, time.Millisecond),
		contenders: lockContenders,
		headlines:  hotHeadlines(1.04),
	}, {
		name:       "rw-8r2w",
		about:      "8 reading and 2 writing clients, 1 ms holds",
		stretch:    2,
		load:       readersAndWriters(time.Millisecond),
		contenders: lockContenders,
		headlines: []headline{
			faster(theBest).want(atLeast(2.11)),
			shorter(writerP99, lowest(writerP99, rival)),
			shorter(writerP99, lowest(writerP99, oneRedis, oneEtcd)),
		},
	}, {
		name:       "readers-64",
		about:      "64 readers of one name, no hold",
		load:       lockLoad{clients: 1, goroutines: 64, readers: 1, oneName: true},
		contenders: readerContenders,
		headlines:  []headline{faster(named("quorate-own-names")).want(atLeast(0.75))},
	}, {
		name:       "latch-countdown",
		about:      "count-downs from 64 goroutines",
		load:       countDownLoad{goroutines: 64},
		contenders: latchContenders,
		headlines: []headline{
			faster(named("redlock4j-way")).want(atLeast(9.59)),
			faster(named("redlock4j-way-pipelined")).want(atLeast(2.87)),
			faster(named("redisson-way")).want(atLeast(2.59)),
			faster(named("redisson-way-pipelined")),
		},
	}, {
		name:  "latch-wake",
		about: "from the last count-down to another client's wake-up",
		// The work gives the waiter time to begin its wait.
		load:       cycleLoad{cycles: 1, parties: 1, ownClients: true, work: time.Millisecond, timeWakeUp: true},
		contenders: latchContenders,
		headlines:  []headline{shorter(medianWait, named("redlock4j-way")).want(atLeast(0.37))},
	}, {
		name:       "latch-wake-delayed",
		about:      "from the last count-down to another client's wake-up, 1 ms added to each round trip",
		delayed:    true,
		load:       cycleLoad{cycles: 1, parties: 1, ownClients: true, work: 4 * addedDelay, timeWakeUp: true},
		contenders: latchContenders,
		headlines:  []headline{shorter(medianWait, named("redlock4j-way")).want(atLeast(0.8))},
	}, {
		name:       "latch-cycle",
		about:      "create, 5 count-downs, wait; 16 cycles at once",
		load:       cycleLoad{cycles: 16, parties: 5},
		contenders: latchContenders,
		headlines: []headline{
			faster(named("redlock4j-way")).want(atLeast(1.92)),
			faster(named("redlock4j-way-pipelined")).want(atLeast(0.81)),
		},
	}, {
		name:       "redlock4j-latch",
		about:      "5 clients, count 5, 50 ms of work; the wait is the overhead above the work",
		stretch:    2,
		load:       cycleLoad{cycles: 1, parties: 5, ownClients: true, work: 50 * time.Millisecond},
		contenders: latchContenders,
		headlines:  []headline{own(medianWait), shorter(medianWait, named("redlock4j-way")).want(atLeast(0.46))},
	}, {
		name:       "redlock4j-rw",
		about:      "8 reading and 2 writing clients, 50 ms holds",
		stretch:    3,
		load:       readersAndWriters(50 * time.Millisecond),
		contenders: lockContenders,
		headlines:  []headline{own(worstWait), faster(theBest).want(atLeast(3.33))},
	},
}
