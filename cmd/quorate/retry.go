package main

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/node"
)

// connectWithin waits for nodes that are not up yet if the user has typed a timeout,
// to which it then charges the time spent. Without one, a wrong address must not hang
// a script. The first attempt is not bounded, as distant nodes may take longer than that.
func connectWithin(ctx context.Context, cfg node.Config, timeout *timeFlag) (*node.Group, error) {
	began := time.Now()
	group, firstErr := node.Connect(ctx, cfg)
	if !timeout.typed || !errors.Is(firstErr, node.ErrNoQuorum) {
		return group, firstErr
	}
	ctx, cancel := context.WithDeadline(ctx, began.Add(timeout.Duration))
	defer cancel()
	stopProgress := showProgress(ctx, func(context.Context) string { return "waiting: " + nodeErrorText(firstErr) })
	defer stopProgress()
	cfg.WaitForQuorum = true
	group, err := node.Connect(ctx, cfg)
	timeout.spent += time.Since(began)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, node.ErrNoQuorum) {
		return nil, firstErr // too little time was left to learn more
	}
	return group, err
}

// retryUntilQuorum repeats a call that does not wait for a quorum by itself, until
// the timeout, to which it charges the time spent. It calls at least once.
func retryUntilQuorum[T any](ctx context.Context, timeout *timeFlag, call func() (T, error)) (result T, err error) {
	began := time.Now()
	ctx, cancel := timeout.bound(ctx)
	defer cancel()
	pauses := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(250*time.Millisecond),
		backoff.WithMaxElapsedTime(0),
	)
	_ = backoff.Retry(func() error { // the call's own last error says more than the context's
		result, err = call()
		if errors.Is(err, node.ErrNoQuorum) {
			return err
		}
		return nil
	}, backoff.WithContext(pauses, ctx))
	timeout.spent += time.Since(began)
	return result, err
}
