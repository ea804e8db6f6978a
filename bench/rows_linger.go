package main

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/rwlock"
)

// linger is shorter than the warm-up, so that a trial pays for releasing as many entries as it makes.
const linger = warmUp / 2

var lingering = contender{
	name:  "quorate-linger",
	kind:  ours,
	locks: quorateLocks(rwlock.WithLinger(linger)),
	about: "WithLinger of " + linger.String(),
}

var backgroundContenders = []contender{
	{
		name:  "redsync-background",
		kind:  backgroundRival,
		locks: unlockingInBackground(redsyncLocks(viaGoRedis(pooled), failFast)),
		about: "go-redis's pool, fail-fast, each unlock on a goroutine that nobody waits for",
	},
	{
		name:  "redsync-rueidis-background",
		kind:  backgroundRival,
		locks: unlockingInBackground(redsyncLocks(viaRueidis(oneConnection), failFast)),
		about: "the same on one connection of rueidis per node",
	},
}

var (
	readRate  = metric{name: "reads/s", of: func(r result) float64 { return r.perSecond(r.Reads) }}
	writeRate = metric{name: "writes/s", of: func(r result) float64 { return r.perSecond(r.Operations - r.Reads) }}
)

func init() {
	withAndWithout := []contender{lingering, lockContenders[0]}
	withRivals := slices.Concat(withAndWithout, redsyncContenders())
	spinning := lockLoad{clients: 9, goroutines: 1, readers: 8, oneName: true, writeInterval: 100 * time.Millisecond}
	paced := spinning
	paced.readInterval = 10 * time.Millisecond
	readsAndWrites := []metric{readRate, writeRate}
	pacedHeadlines := []headline{
		pooledWriterP99(lingering.name),
		pooledWriterP99(quorateName),
		headline(addedRoundTrips).want(atMost(2)),
	}

	rows = append(rows, row{
		name:         "linger-rw",
		about:        "8 clients read without a pause, and a ninth writes 10 times a second",
		stretch:      2,
		load:         spinning,
		contenders:   withRivals,
		extraColumns: readsAndWrites,
		// Readers that never block keep both cores from the writer, so its waits have no target here.
		headlines: []headline{
			ratio(readRate.name, theBest, readsOver).want(atLeast(100)),
			pooledWriterP99(lingering.name),
			pooledWriterP99(quorateName),
		},
	}, row{
		name:         "linger-rw-paced",
		about:        "8 clients read 100 times a second each, and a ninth writes 10 times",
		stretch:      7,
		load:         paced,
		contenders:   withAndWithout,
		extraColumns: readsAndWrites,
		headlines:    pacedHeadlines,
	}, row{
		name:         "linger-rw-paced-delayed",
		about:        "the same, 1 ms added to each round trip",
		delayed:      true,
		stretch:      7,
		load:         paced,
		contenders:   withAndWithout,
		extraColumns: readsAndWrites,
		headlines:    pacedHeadlines,
	}, row{
		name:       "linger-one-name",
		about:      "1 goroutine on one name, 1 ms added to each round trip; the others take a new name each time",
		delayed:    true,
		load:       lockLoad{clients: 1, goroutines: 1, oneName: true, newNamesForOthers: true},
		contenders: append([]contender{lingering, inProcessContender}, redsyncContenders()...),
		headlines:  []headline{faster(theBest).want(atLeast(200))},
	}, row{
		name:       "linger-new-names",
		about:      "1 goroutine on a new name each time, 1 ms added to each round trip",
		delayed:    true,
		load:       ownNames(1),
		contenders: slices.Concat([]contender{lingering}, redsyncContenders(), backgroundContenders),
		headlines:  []headline{faster(theBest).want(atLeast(1.8)), faster(fastest(backgroundRival))},
	})
}

func readsOver(us, them *record) float64 { return us.median(readRate) / them.median(readRate) }

// pacedWritesP99 is taken over the waits of all trials, in milliseconds.
func (rec *record) pacedWritesP99() float64 {
	var waits []time.Duration
	for _, r := range rec.results {
		waits = append(waits, r.PacedWrites...)
	}
	return milliseconds(percentile(waits, 99))
}

func pooledWriterP99(name string) headline {
	return func(r race) (figure, bool) {
		rec := named(name)(r)
		if rec == nil {
			return figure{}, false
		}
		return figure{what: "writer's p99 with " + name + ", ms", value: rec.pacedWritesP99()}, true
	}
}

// addedRoundTrips is what lingering adds to the writer's p99. A round trip is the median
// wait without it, which is that of a reader who finds the lock free.
func addedRoundTrips(r race) (figure, bool) {
	with := named(lingering.name)(r)
	without := named(quorateName)(r)
	if with == nil || without == nil {
		return figure{}, false
	}
	added := with.pacedWritesP99() - without.pacedWritesP99()
	return figure{what: "round trips added to the writer's p99", value: added / without.median(medianWait)}, true
}

func unlockingInBackground(
	connect func(context.Context, servers) (lockClient, error),
) func(context.Context, servers) (lockClient, error) {
	return func(ctx context.Context, s servers) (lockClient, error) {
		client, err := connect(ctx, s)
		return func() (locker, error) {
			lock, err := client()
			return lock.unlockingInBackground, err
		}, err
	}
}

func (lock locker) unlockingInBackground(ctx context.Context, name string, m mode) (unlock, error) {
	release, err := lock(ctx, name, m)
	return func(ctx context.Context) error {
		go func() { _ = release(ctx) }()
		return nil
	}, err
}
