package latch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/scope"
	"github.com/quorate/quorate/node"
)

var errNotNamed = fmt.Errorf("%w: only a latch from NewNamed knows who is missing; use Count or Arrived", node.ErrConfig)

// Count returns exactly how many count-downs are left. If the round has failed it
// returns Err. Like the other reads, it does not wait for a lost quorum to return.
func (l *Latch) Count(ctx context.Context) (int, error) {
	finished, err := l.state()
	if finished {
		return 0, err
	}
	v, err := l.read(ctx)
	switch {
	case err != nil:
		return 0, err
	case v.OutcomeOf(l.handle.Round) != record.Running:
		return 0, l.wrap(failure(v, l.handle.Round))
	case v.Count == record.UnknownCount:
		return 0, l.wrap(ErrNoTotal)
	default:
		return v.Count - v.Arrived, nil
	}
}

// Missing returns, sorted, the ids for which a named latch still waits, or was
// waiting when it was aborted or its deadline passed.
func (l *Latch) Missing(ctx context.Context) ([]string, error) {
	if !l.handle.Named {
		return nil, l.wrap(errNotNamed)
	}
	finished, err := l.state()
	if finished && err == nil {
		return nil, nil
	}
	return l.ids(ctx, func(v *register.View) ([]string, error) {
		if v.OutcomeOf(l.handle.Round) == record.Opened {
			return nil, nil
		}
		if v.Round != l.handle.Round {
			return nil, l.superseded(v)
		}
		return l.driver.register.Missing(ctx, l.handle.Name, v, MaxIDs)
	})
}

// Arrived returns, sorted, the ids that were given to Arrive in this round. They
// are kept until the next round starts.
func (l *Latch) Arrived(ctx context.Context) ([]string, error) {
	return l.ids(ctx, func(v *register.View) ([]string, error) {
		if v.Round != l.handle.Round {
			return nil, l.superseded(v)
		}
		return l.driver.register.Arrived(ctx, l.handle.Name, v)
	})
}

// ids reads the latch and has list page through it, until that is not overtaken.
func (l *Latch) ids(ctx context.Context, list func(*register.View) ([]string, error)) ([]string, error) {
	for {
		v, err := l.read(ctx)
		if err != nil {
			return nil, err
		}
		ids, err := list(v)
		if !errors.Is(err, register.ErrRaced) {
			return ids, l.wrap(err)
		}
	}
}

// superseded says why v is no longer about the handle's round.
func (l *Latch) superseded(v *register.View) error {
	if v.OutcomeOf(l.handle.Round.Next()) == record.Deleted {
		return cmp.Or(failure(v, l.handle.Round), ErrDeleted)
	}
	return cmp.Or(failure(v, l.handle.Round), ErrReset)
}

// An Info is a snapshot of one round of a latch.
type Info struct {
	Name     string
	Scope    string // from WithScope
	Round    uint64
	Count    int // the total, or -1 before Expect
	Arrived  int
	Named    bool
	Open     bool   // it has reached zero
	Err      error  // why it has failed
	Reason   string // given to Abort
	TTL      time.Duration
	Deadline time.Time // or zero
}

// Inspect describes the handle's round, as long as that is the latch's current one.
func (l *Latch) Inspect(ctx context.Context) (Info, error) {
	v, err := l.read(ctx)
	if err != nil {
		return Info{}, err
	}
	if v.Round != l.handle.Round {
		return Info{}, l.wrap(l.superseded(v))
	}
	return *describe(l.driver.group, l.handle.Name, v), nil
}

// List yields, sorted by scope and name, the latches of g's namespace. It reads them
// a page at a time, and stops after any error but that of a single damaged name. It
// keeps none alive, and its figures may be a little behind those of Inspect.
func List(ctx context.Context, g *node.Group) iter.Seq2[Info, error] {
	group := quorum.GroupOf(g)
	client := register.NewClient(group)
	return quorum.List(ctx, group, quorum.Latches, record.Prefix, func(name string) (*Info, error) {
		v, err := client.StaleRead(ctx, name)
		if err != nil {
			return nil, wrap(name, err)
		}
		v = v.After(timeCheck(group, &v))
		if !v.Exists() || v.Outcome == record.Deleted {
			return nil, nil //nolint:nilnil // List skips it
		}
		return describe(group, name, &v), nil
	})
}

func describe(g *quorum.Group, name string, v *register.View) *Info {
	info := &Info{
		Round:   v.Round.Number - v.FirstRound,
		Count:   v.Count,
		Arrived: min(v.Arrived, v.Count),
		Named:   v.Named,
		Open:    v.OutcomeOf(v.Round) == record.Opened,
		Err:     failure(v, v.Round),
		Reason:  v.ReasonFor(v.Round),
		TTL:     v.TTL,
	}
	if info.Open {
		info.Arrived = v.Count // Resolve stores no arrival
	}
	info.Scope, info.Name = scope.Split(name)
	if v.Count == record.UnknownCount {
		info.Count = -1
	}
	if v.Deadline != 0 {
		info.Deadline = time.Now().Add(v.Deadline.Sub(g.NodeTime(g.Clock.Now())))
	}
	return info
}
