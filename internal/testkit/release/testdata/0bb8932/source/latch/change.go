package latch

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

// maxReason is the length, in bytes, of the longest reason for Abort.
const maxReason = 16 << 10

// CountDown lowers the count by one. Past zero it does nothing.
//
// A call that fails may have counted, or may yet count with others that were sent
// with it. So this handle's next CountDown repeats it instead of counting again.
// To be as safe across handles and restarts, use Arrive.
func (l *Latch) CountDown(ctx context.Context) error {
	if l.header.Named {
		return l.wrap(fmt.Errorf("%w: it waits for named ids, so use Arrive", ErrUnknownID))
	}
	a := new(arrival)
	l.mu.Lock()
	if last := len(l.unsettled) - 1; last >= 0 {
		a, l.unsettled = l.unsettled[last], l.unsettled[:last]
	}
	l.mu.Unlock()
	err := l.arrive(ctx, a)
	if err != nil {
		l.mu.Lock()
		l.unsettled = append(l.unsettled, a)
		l.mu.Unlock()
	}
	return err
}

// Arrive is CountDown, at most once for each id in a round. An id is any 1 to
// 1,024 bytes. One that a named latch does not wait for is [ErrUnknownID].
func (l *Latch) Arrive(ctx context.Context, id string) error {
	if err := link.CheckName("id", id); err != nil {
		return err
	}
	return l.arrive(ctx, &arrival{store.Named(id)})
}

// An arrival is one Arrive, or one CountDown and its repeats. The coordinator
// gives count-downs their member when it first sends them, one for all that have
// gathered, and from then on it alone touches it.
type arrival struct{ member store.Member }

func (l *Latch) arrive(ctx context.Context, a *arrival) error {
	// Even on an open latch, a stranger is told that it is one.
	if finished, err := l.state(); finished && (err != nil || !l.header.Named) {
		return err
	}
	if l.header.Named && l.header.Count == 0 {
		return l.wrap(stranger(a.member))
	}
	if l.header.OpenEnded && l.overfull() {
		return l.wrap(fmt.Errorf("%w: it has 100,000,000 arrivals, which is the limit; call Expect", node.ErrConfig))
	}
	_, err := l.ask(ctx, &call{arrival: a, patient: true})
	return err
}

// overfull reports whether a latch that has no total yet has reached the highest.
func (l *Latch) overfull() bool {
	left := l.leftAtMost()
	totalUnknown, arrived := left > MaxCount, store.Unknown-left
	return totalUnknown && arrived >= MaxCount
}

func stranger(member store.Member) error {
	id, _ := store.ID(member)
	return fmt.Errorf("%w %q", ErrUnknownID, id)
}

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
		next.finish(err)
		return next, nil
	}
	return next, err
}

// following returns a handle on the next round, for when that is over already.
func (l *Latch) following() *Latch {
	header := l.header
	header.Round = header.Round.Next()
	return l.coordinator.newHandle(l.name, header, false)
}

// Expect tells a latch from [NewOpen] how many arrivals this round has in all.
// Repeating it is harmless; another total is [ErrCountMismatch].
func (l *Latch) Expect(ctx context.Context, total int) error {
	if err := checkCount("total", total); err != nil {
		return err
	}
	r, err := l.ask(ctx, &call{edit: register.Expect(l.header.Round, total), patient: true})
	if err != nil {
		return err
	}
	err = failure(r.view, l.header.Round)
	if err == nil && r.view.Round == l.header.Round && r.view.Count != total {
		err = fmt.Errorf("%w: it already expects %d", ErrCountMismatch, r.view.Count)
	}
	return l.wrap(err)
}

// Abort fails the round for everybody, with [ErrAborted] and reason, which may
// have up to 16 KiB. If the round has opened or been aborted, it does nothing.
func (l *Latch) Abort(ctx context.Context, reason string) error {
	if len(reason) > maxReason {
		return fmt.Errorf("%w: the reason has %d bytes; give it at most 16,384", node.ErrConfig, len(reason))
	}
	r, err := l.ask(ctx, &call{edit: register.Abort(l.header.Round, reason), patient: true})
	if err != nil || r.view.OutcomeOf(l.header.Round) == store.Aborted {
		return err
	}
	return l.wrap(failure(r.view, l.header.Round))
}

// Reset starts the next round, with the original count, and returns its handle.
// If this round was still running, its waiters get [ErrReset]. However many call
// Reset on one round, and however late, they all get the same next round.
func (l *Latch) Reset(ctx context.Context) (*Latch, error) {
	next := l.header.Round.Next()
	r, err := l.ask(ctx, &call{edit: register.Reset(l.header.Round), patient: true, join: func(v *register.View) (*Latch, error) {
		if outcome := v.OutcomeOf(next); outcome == store.Deleted || outcome == store.Expired {
			return nil, failure(v, next)
		}
		if v.Round != next {
			return l.following(), nil
		}
		return l.coordinator.newHandle(l.name, v.Header, false), nil
	}})
	return r.handle, err
}

// Delete frees the name, for a latch of any count. If the round was still
// running, its waiters get [ErrDeleted]. If the latch has gone on to another
// round, Delete leaves it alone and returns [ErrReset].
func (l *Latch) Delete(ctx context.Context) error {
	r, err := l.ask(ctx, &call{edit: register.Delete(l.header.Round, leasesPerTTL*l.coordinator.group.Lease), patient: true})
	if err != nil {
		return err
	}
	switch r.view.OutcomeOf(l.header.Round.Next()) {
	case store.Deleted:
		return nil
	case store.Expired:
		return l.wrap(ErrExpired)
	default:
		return l.wrap(ErrReset)
	}
}
