package latch

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
)

// ArriveAndWait is one turn of a cyclic barrier: it arrives, waits for the
// others, and returns the handle of the next round.
//
// A party that has crashed joins again, finds its place by [Latch.Round], and
// repeats that round's call with the same id.
func (l *Latch) ArriveAndWait(ctx context.Context, id string) (*Latch, error) {
	if err := l.Arrive(ctx, id); err != nil {
		return nil, err
	}
	if err := l.Wait(ctx); err != nil {
		return nil, err
	}
	next, err := l.Reset(ctx)
	if errors.Is(err, ErrDeleted) { // by a faster party; this round was passed all the same
		next = l.following()
		next.finish(ErrDeleted)
		return next, nil
	}
	return next, err
}

// following returns a handle on the next round, for when that is over already.
func (l *Latch) following() *Latch {
	header := l.handle.Header
	header.Round = header.Round.Next()
	if header.OpenEnded {
		header.Count = record.UnknownCount
	}
	return l.driver.newLatch(l.handle.Name, header)
}

// Expect tells a latch from [NewOpen] how many arrivals this round has in all.
// Repeating it is harmless; another total is [ErrCountMismatch].
func (l *Latch) Expect(ctx context.Context, total int) error {
	if err := checkCount("total", total); err != nil {
		return err
	}
	v, err := l.change(ctx, register.Expect(l.handle.Round, total))
	if err != nil {
		return err
	}
	if err := failure(v, l.handle.Round); err != nil {
		return l.wrap(err)
	}
	if v.Round == l.handle.Round && v.Count != total {
		return l.wrap(fmt.Errorf("%w: it already expects %d", ErrCountMismatch, v.Count))
	}
	return nil
}

// Abort fails the round for everybody, with [ErrAborted] and reason, which may
// have up to 16 KiB. If the round has opened or been aborted, it does nothing.
func (l *Latch) Abort(ctx context.Context, reason string) error {
	if err := errs.CheckText("reason", reason); err != nil {
		return err
	}
	v, err := l.change(ctx, register.Abort(l.handle.Round, reason))
	if err != nil || v.OutcomeOf(l.handle.Round) == record.Aborted {
		return err
	}
	return l.wrap(failure(v, l.handle.Round))
}

// Reset starts the next round, with the original count, and returns its handle.
// If this round was still running, its waiters get [ErrReset]. However many call
// Reset on one round, and however late, they all get the same next round.
func (l *Latch) Reset(ctx context.Context) (*Latch, error) {
	r := &request{edit: register.Reset(l.handle.Round), join: l.joinNext}
	if err := l.ask(ctx, r); err != nil {
		return nil, err
	}
	return r.joined, nil
}

// joinNext makes the handle that Reset returns.
func (l *Latch) joinNext(v *register.View) (*Latch, error) {
	next := l.handle.Round.Next()
	outcome := v.OutcomeOf(next)
	switch {
	case outcome == record.Deleted || outcome == record.Expired:
		return nil, failure(v, next)
	case v.Round != next:
		return l.following(), nil
	}
	return l.driver.newLatch(l.handle.Name, v.Header), nil
}

// Delete frees the name, for a latch of any count. If the round was still
// running, its waiters get [ErrDeleted]. If the latch has gone on to another
// round, Delete leaves it alone and returns [ErrReset].
func (l *Latch) Delete(ctx context.Context) error {
	v, err := l.change(ctx, register.Delete(l.handle.Round, leasesPerTTL*l.driver.group.Lease))
	if err != nil {
		return err
	}
	switch v.OutcomeOf(l.handle.Round.Next()) {
	case record.Deleted:
		return nil
	case record.Expired:
		return l.wrap(ErrExpired)
	default:
		return l.wrap(ErrReset)
	}
}
