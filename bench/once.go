package main

import (
	"context"
	"time"

	"github.com/quorate/quorate/recipe/once"
	"github.com/quorate/quorate/rwlock"
)

func init() {
	scenarios = append(scenarios, scenario{
		name:  "once-repeated",
		about: "a once.Do that finds its result, against a Lock without its Unlock",
		run:   repeatOnce,
	})
}

// repeatOnce takes turns at the two calls, so that both meet the same load.
func repeatOnce(ctx context.Context, f *fleet) error {
	g, err := f.connect(ctx)
	if err != nil {
		return err
	}
	load := func(context.Context) ([]byte, error) { return []byte("result"), nil }
	lock := rwlock.New(g, "lock")
	var onceTimes, lockTimes []time.Duration
	for start := time.Now(); time.Since(start) < f.scaleTime(time.Second); {
		began := time.Now()
		if _, err := once.Do(ctx, g, "once", time.Hour, load); err != nil {
			return err
		}
		onceTimes = append(onceTimes, time.Since(began))

		began = time.Now()
		lease, err := lock.Lock(ctx)
		if err != nil {
			return err
		}
		lockTimes = append(lockTimes, time.Since(began))
		if err := lease.Unlock(ctx); err != nil {
			return err
		}
	}
	repeated := milliseconds(percentile(onceTimes, 50))
	f.report("a repeated once.Do, p50 ms", repeated)
	f.reportAgainst("that over a Lock", repeated/milliseconds(percentile(lockTimes, 50)), atMost(2))
	return nil
}
