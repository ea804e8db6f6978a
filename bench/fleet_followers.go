package main

import (
	"context"
	"fmt"
	"time"

	"github.com/quorate/quorate/recipe/election"
)

const followingGroups = 1000

func init() {
	scenarios = append(scenarios, scenario{
		name:   "fleet-followers",
		about:  "1,000 groups observe an election, against waiting for a lock",
		groups: followingGroups,
		run:    followLeaders,
	})
}

func followLeaders(ctx context.Context, f *fleet) error {
	groups, err := f.connectMany(ctx, f.scale(followingGroups))
	if err != nil {
		return err
	}
	_, err = numberedLock(f.bystander, 0).Lock(ctx)
	if err != nil {
		return err
	}
	inQueue, leaveQueue := context.WithCancel(ctx)
	for _, g := range groups {
		go func() { _, _ = numberedLock(g, 0).Lock(inQueue) }()
	}
	waiting, err := f.observe(ctx, fmt.Sprintf("%d waiters", len(groups)), 3*time.Second, renewalPeriod)
	leaveQueue()
	if err != nil {
		return err
	}

	heard := make(chan error, len(groups))
	for _, g := range groups {
		go func() {
			for _, err := range election.New(g, "primary").Observe(ctx) {
				heard <- err
			}
		}()
	}
	// A holder says once that it has entered, after a third of its lease.
	following, err := f.observe(ctx, fmt.Sprintf("%d followers", len(groups)), renewalPeriod+time.Second, renewalPeriod)
	if err != nil {
		return err
	}
	f.reportAgainst("node CPU, over that for waiters", following.nodeCPU()/waiting.nodeCPU(), atMost(1))

	var delays []time.Duration
	_, err = f.phase(ctx, "a new leader", func() error {
		start := time.Now()
		_, err := election.New(f.bystander, "primary").Campaign(ctx, "leader")
		for err == nil && len(delays) < len(groups) {
			err = <-heard
			delays = append(delays, time.Since(start))
		}
		return err
	})
	f.report("ms until half of them have heard of a new leader", milliseconds(percentile(delays, 50)))
	f.report("ms until all have", milliseconds(percentile(delays, 100)))
	return err
}
