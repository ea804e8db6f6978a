package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/node"
)

// callerTimeout is when a caller in an open loop gives its latch up.
const callerTimeout = 2 * time.Second

// An openLoop starts latches at a fixed rate, however many are unfinished. Its
// warm-up is as long at any -duration, since it has round trips to cover.
type openLoop struct {
	name           string
	config         node.Config
	rate           float64
	warmUp, window time.Duration
}

// offer runs the loop on a new group, and returns how many latches a second opened in time.
func (f *fleet) offer(ctx context.Context, loop openLoop) (float64, error) {
	group, err := node.Connect(ctx, loop.config)
	if err != nil {
		return 0, err
	}
	defer group.Close()
	var callers sync.WaitGroup
	defer callers.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	var opened atomic.Int64
	call := func() {
		callCtx, cancel := context.WithTimeout(ctx, callerTimeout)
		defer cancel()
		err := openLatch(callCtx, group)
		overloaded := callCtx.Err() != nil || errors.Is(err, node.ErrNoQuorum)
		if err == nil {
			opened.Add(1)
		} else if !overloaded {
			stop(err)
		}
	}
	callers.Go(func() {
		start := time.Now()
		started := 0
		for clock.Sleep(ctx, time.Millisecond) == nil {
			due := int(loop.rate * time.Since(start).Seconds())
			for ; started < due; started++ {
				callers.Go(call)
			}
		}
	})
	if err := clock.Sleep(ctx, loop.warmUp); err != nil {
		return 0, context.Cause(ctx)
	}
	name := fmt.Sprintf("%s, %.0f a second offered", loop.name, loop.rate)
	achieved, err := f.observeRate(ctx, name, 0, loop.window, &opened)
	return achieved.rate, cmp.Or(context.Cause(ctx), err)
}

// peakRate raises the offered load until the latches fall behind, and returns the best rate.
// Below the full size it may stop short of that.
func (f *fleet) peakRate(ctx context.Context, name string, config node.Config) (float64, error) {
	highest := float64(f.scale(100_000))
	loop := openLoop{
		name:   name,
		config: config,
		rate:   min(900, highest),
		warmUp: 500 * time.Millisecond,
		window: time.Second,
	}
	var peak float64
	for loop.rate <= highest {
		achieved, err := f.offer(ctx, loop)
		if err != nil {
			return 0, err
		}
		peak = max(peak, achieved)
		if achieved < 0.8*loop.rate {
			break
		}
		loop.rate *= 1.5
	}
	return peak, nil
}
