// Package once runs a function once among all processes, and gives every caller its result.
//
// The caller that gets a lock runs the function, and resolves a latch on which the others wait.
package once

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

const (
	scope = "once"
	// recordGrace is how long the runner still tries to record a result once its context has ended.
	recordGrace = time.Second
)

// ErrFailed means that another caller's function failed while this call waited for it.
// The error has the text of that function's.
var ErrFailed = errors.New("another caller's attempt failed")

// errStartOver ends an attempt whose round has left neither a result nor an error's text.
var errStartOver = errors.New("the round has gone")

// Do returns the result that is recorded under name. If there is none, one caller runs
// its fn while the others wait. All get that result, of up to 16 KiB, for the runner's
// keep. That counts from when the result is recorded, and may be [latch.Forever].
//
// If fn fails, its caller gets the error, those who waited get [ErrFailed] with its text,
// and the next call runs fn again. A result that is too long is such a failure, with [node.ErrConfig].
//
// The context of fn ends with ctx, or when the runner loses its lease. Then, or if the
// runner dies or panics, a waiter takes over. A runner that has lost its lease records
// nothing, and gets [rwlock.ErrLost]. So fn can run twice, even at the same time, though
// only one result is ever recorded or returned within keep. Make it safe to repeat, or
// fence its writes with the token of the lease that [rwlock.FromContext] finds.
//
// Do waits out a lost quorum until ctx ends. A name is any 1 to 1,024 bytes.
func Do(
	ctx context.Context, g *node.Group, name string, keep time.Duration, fn func(context.Context) ([]byte, error),
) ([]byte, error) {
	if err := errs.CheckName("name", name); err != nil {
		return nil, err
	}
	if keep <= 0 {
		return nil, fmt.Errorf("%w: keep is %v; use a positive time, or latch.Forever", node.ErrConfig, keep)
	}
	if fn == nil {
		return nil, fmt.Errorf("%w: fn is nil", node.ErrConfig)
	}
	c := call{group: g, name: name, keep: keep, fn: fn}
	for {
		result, err := c.attempt(ctx)
		if !errors.Is(err, errStartOver) {
			return result, err
		}
	}
}

// A call is the arguments of Do.
type call struct {
	group *node.Group
	name  string
	keep  time.Duration
	fn    func(context.Context) ([]byte, error)
}

// attempt takes part in one round of the latch.
func (c *call) attempt(ctx context.Context) ([]byte, error) {
	round, err := c.join(ctx)
	if err != nil {
		return nil, startOverIfGone(err)
	}
	defer round.Close()

	lease, err := c.lockUnlessOver(ctx, round)
	if err != nil {
		return nil, err
	}
	if lease != nil {
		err = lease.Do(ctx, func(working context.Context) error { return c.run(ctx, working, lease, round) })
	}
	if result, ok := round.Result(); ok {
		return result, nil
	}
	if err != nil {
		return nil, err
	}
	return nil, c.failure(ctx, round)
}

// join returns the round that has the result or is to get it. A failure from before the call is not for it.
func (c *call) join(ctx context.Context) (*latch.Latch, error) {
	round, err := latch.New(ctx, c.group, c.name, 1, latch.WithScope(scope))
	if err != nil {
		return nil, err
	}
	if endedWithoutResult(round) {
		return round.Reset(ctx)
	}
	return round, nil
}

// endedWithoutResult must never hold for a round that runs or has a result, since Reset would
// have fn run again. So it asks for the result only after Done, as that may come at any moment.
func endedWithoutResult(round *latch.Latch) bool {
	select {
	case <-round.Done():
		_, hasResult := round.Result()
		return !hasResult
	case <-round.Failed():
		return !errors.Is(round.Err(), node.ErrClosed) // a Shutdown fails the handle, but not the round
	default:
		return false
	}
}

// lockUnlessOver waits for the caller's turn to run. It returns no lease if the round ends first.
func (c *call) lockUnlessOver(ctx context.Context, round *latch.Latch) (lease *rwlock.Lease, err error) {
	if isOver(round) {
		return lease, nil
	}
	waiting, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer stop()
		select {
		case <-round.Done():
		case <-round.Failed():
		case <-waiting.Done():
		}
	})
	lease, err = rwlock.New(c.group, c.name, rwlock.WithScope(scope)).Lock(waiting)
	stop()
	watching.Wait()
	if isOver(round) {
		err = nil
	}
	return lease, err
}

// run runs fn and records what comes of it, unless the round is over. The context working
// ends with the caller's, or with the lease.
func (c *call) run(ctx, working context.Context, lease *rwlock.Lease, round *latch.Latch) error {
	// The lock may have come before the notification that its last holder has ended the round.
	// Rule: once/runner-reads-the-round
	info, err := current(working, round)
	if err != nil && lease.Err() != nil {
		return errStartOver
	}
	if err != nil || info.Open || info.Err != nil {
		return err
	}

	result, failure := c.fn(working)
	if failure == nil {
		failure = c.checkResult(result)
	}
	if lease.Err() != nil {
		return errors.Join(failure, lease.Err())
	}
	if failure == nil {
		return c.record(ctx, lease, round, result)
	}
	// A runner that was told to stop says nothing about the work, so a waiter takes over.
	// That is also what follows if the abort fails.
	if working.Err() == nil {
		_ = round.Abort(working, reasonFor(failure))
	}
	return failure
}

func (c *call) checkResult(result []byte) error {
	if err := errs.CheckText("result", result); err != nil {
		return fmt.Errorf("%s %q: %w", scope, c.name, err)
	}
	return nil
}

// reasonFor returns as much of an error's text as an abort takes.
func reasonFor(failure error) string {
	const mark = "..."
	text := cmp.Or(failure.Error(), "an error without a text")
	if len(text) <= errs.MaxText {
		return text
	}
	return strings.ToValidUTF8(text[:errs.MaxText-len(mark)], "") + mark
}

// record stores a result. It outlasts ctx for a moment, since the work would otherwise be done again.
func (c *call) record(ctx context.Context, lease *rwlock.Lease, round *latch.Latch, result []byte) error {
	recording, stop := context.WithCancel(lease.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() {
		select {
		case <-ctx.Done():
			_ = clock.Sleep(recording, recordGrace) // it ends early once the result is recorded
			stop()
		case <-recording.Done():
		}
	})
	err := round.ResolveFor(recording, result, c.keep)
	if errors.Is(err, latch.ErrAborted) { // late, by an earlier runner; its failure is this call's too
		return nil
	}
	if err != nil && recording.Err() != nil {
		err = cmp.Or(lease.Err(), ctx.Err())
	}
	if err != nil {
		return fmt.Errorf("%s %q: fn has run, but its result may not be recorded: %w", scope, c.name, err)
	}
	return nil
}

// failure returns the error for a round that has ended without a result.
func (c *call) failure(ctx context.Context, round *latch.Latch) error {
	info, err := current(ctx, round)
	if err != nil {
		return err
	}
	if info.Reason == "" {
		return errStartOver
	}
	return fmt.Errorf("%s %q: %w: %s", scope, c.name, ErrFailed, info.Reason)
}

// current returns how the round stands. Unlike Inspect, it waits for a quorum, and outlasts the round.
func current(ctx context.Context, round *latch.Latch) (info latch.Info, err error) {
	for info, err = range round.Progress(ctx) {
		break
	}
	return info, err
}

func startOverIfGone(err error) error {
	if errors.Is(err, latch.ErrDeleted) || errors.Is(err, latch.ErrExpired) {
		return errStartOver
	}
	return err
}

func isOver(round *latch.Latch) bool {
	select {
	case <-round.Done():
		return true
	case <-round.Failed():
		return true
	default:
		return false
	}
}
