package latch

import (
	"context"
	"errors"
	"iter"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/node"
)

// Progress yields how the handle's round stands, and again whenever that has changed:
// within about a second for arrivals, of which one Info may show many, and at once for
// the outcome. The last Info is Open, or has Err and perhaps a Reason.
//
// It waits out a lost quorum. It yields an error, and stops, only if the outcome cannot
// be learned: ctx has ended, the handle or its group is closed, or the latch is damaged.
func (l *Latch) Progress(ctx context.Context) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		began := l.driver.group.Clock.Now()
		if err := l.refresh(ctx); err != nil {
			yield(Info{}, err)
			return
		}
		for {
			info, changed := l.snapshot(ctx)
			if errors.Is(info.Err, node.ErrClosed) || errs.Permanent(info.Err) {
				yield(Info{}, info.Err)
				return
			}
			if !yield(info, nil) || changed == nil {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				yield(Info{}, l.wrap(l.driver.group.ContextError(ctx, quorum.Latches, began)))
				return
			}
		}
	}
}

// refresh brings a running handle up to date. Unlike read, it waits for a lost quorum to return.
func (l *Latch) refresh(ctx context.Context) error {
	finished, _ := l.state()
	if finished {
		return nil
	}
	return l.ask(ctx, &request{})
}

// snapshot returns what the handle knows, and a channel that is closed when that
// changes. The channel is nil once the round has an outcome.
func (l *Latch) snapshot(ctx context.Context) (Info, <-chan struct{}) {
	info, changed := l.known()
	if info.Open && info.Count < 0 { // a push has opened it, and did not tell the total
		inspected, err := l.Inspect(ctx)
		if err == nil {
			return inspected, nil
		}
	}
	return info, changed
}

func (l *Latch) known() (Info, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := register.View{Header: l.handle.Header, Arrived: l.arrived}
	v.Count = l.count
	info := *describe(l.driver.group, l.handle.Name, &v)
	info.Open = l.finished && l.err == nil
	info.Err = l.err
	info.Reason = l.reason
	if info.Open && l.count != record.UnknownCount {
		info.Arrived = l.count
	}
	if l.finished {
		return info, nil
	}
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return info, l.changed
}

// noteProgressLocked takes in the round's count, and how many have arrived at least.
func (l *Latch) noteProgressLocked(count, arrived int) {
	if count < l.count || arrived > l.arrived {
		l.count = min(l.count, count)
		l.arrived = max(l.arrived, arrived)
		l.announceChangeLocked()
	}
}

func (l *Latch) announceChangeLocked() {
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}
