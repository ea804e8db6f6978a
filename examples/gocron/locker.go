package main

import (
	"context"
	"errors"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

const scope = "gocron"

var errTickTaken = errors.New("another host has taken this tick")

// A locker is a gocron.Locker that runs each tick once at most, and never beside an earlier one.
//
// TryLock alone gives only the second: a quick job has unlocked by the time that a host with
// a slower clock tries, and runs again there. So a tick belongs to whoever creates its latch.
type locker struct {
	group *node.Group
	// period is the time between two ticks, which must fall on its multiples, as those of
	// "*/5 * * * *" do. The hosts' clocks must be right to within half of it.
	period time.Duration
}

func (l locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	tick := time.Now().Round(l.period)
	lease, err := rwlock.New(l.group, job, rwlock.WithScope(scope)).TryLock(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.take(ctx, job, tick); err != nil {
		return nil, errors.Join(err, lease.Unlock(ctx))
	}
	return lease, nil
}

func (l locker) take(ctx context.Context, job string, tick time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, l.period/2) // later, it would be the next tick's turn
	defer cancel()
	name := job + "@" + tick.UTC().Format(time.RFC3339Nano)
	taken, err := latch.New(ctx, l.group, name, 0, latch.WithScope(scope), latch.WithTTL(3*l.period))
	if err != nil {
		return err
	}
	if !taken.Created() {
		return errTickTaken
	}
	return nil
}
