package latch

import (
	"context"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/node"
)

// MaxResult is the length, in bytes, of the longest result: 16 KiB.
const MaxResult = errs.MaxText

// Resolve is the count-down of a latch of count 1 that hands its waiters a result, of
// up to 16 KiB. If the round has opened it does nothing, so the first result stays;
// [Latch.Result] then has that. A call that returned an error may still take effect.
func (l *Latch) Resolve(ctx context.Context, result []byte) error {
	return l.resolve(ctx, result, 0)
}

// ResolveFor is Resolve for a result that is good for keep, which may be [Forever]. The
// latch lives at least that long, and is then deleted however much it is used. So the
// next [New] creates it afresh.
func (l *Latch) ResolveFor(ctx context.Context, result []byte, keep time.Duration) error {
	if keep <= 0 {
		return fmt.Errorf("%w: keep is %v; use a positive time, or Forever", node.ErrConfig, keep)
	}
	return l.resolve(ctx, result, keep)
}

func (l *Latch) resolve(ctx context.Context, result []byte, keep time.Duration) error {
	if err := errs.CheckText("result", result); err != nil {
		return err
	}
	takesOneCountDown := l.handle.Count == 1 && !l.handle.Named
	if !takesOneCountDown {
		return l.wrap(fmt.Errorf("%w: only a latch from New with a count of 1 takes a result", node.ErrConfig))
	}
	value := string(result)
	v, err := l.change(ctx, func(v register.View) record.Header {
		return register.Resolve(l.handle.Round, value, nodeTime(l.driver.group, &v), keep)(v)
	})
	if err != nil {
		return err
	}
	return l.wrap(failure(v, l.handle.Round))
}

// Result returns a copy of what was given to Resolve, once Done is closed. There is none
// if a plain count-down has opened the round. A handle that hears of the opening only
// after a later round has been resolved, or three have begun, has missed it too.
//
// During its group's Shutdown, a handle has the result after Resolve although it has failed.
func (l *Latch) Result() (result []byte, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.result == nil {
		return nil, false
	}
	return []byte(*l.result), true
}
