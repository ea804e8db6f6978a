package latch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

// Count returns exactly how many count-downs are left. If the round has failed it
// returns Err. Like the other reads, it does not wait for a lost quorum to return.
func (l *Latch) Count(ctx context.Context) (int, error) {
	if finished, err := l.state(); finished {
		return 0, err
	}
	r, err := l.ask(ctx, &call{edit: register.Keep})
	switch v := r.view; {
	case err != nil:
		return 0, err
	case v.OutcomeOf(l.header.Round) != store.Running:
		return 0, l.wrap(failure(v, l.header.Round))
	case v.Count == store.Unknown:
		return 0, l.wrap(ErrNoTotal)
	default:
		return v.Count - v.Arrived, nil
	}
}

// Missing returns, sorted, the ids for which a named latch still waits, or was
// waiting when it was aborted or its deadline passed.
func (l *Latch) Missing(ctx context.Context) ([]string, error) {
	if !l.header.Named {
		return nil, l.wrap(fmt.Errorf("%w: only a latch from NewNamed knows who is missing; use Count or Arrived", node.ErrConfig))
	}
	if finished, err := l.state(); finished && err == nil {
		return nil, nil
	}
	return l.ids(ctx, func(v *register.View) ([]string, error) {
		if v.OutcomeOf(l.header.Round) == store.Opened {
			return nil, nil
		}
		if v.Round != l.header.Round {
			return nil, l.superseded(v)
		}
		return l.coordinator.register.Missing(ctx, l.name, v, MaxIDs)
	})
}

// Arrived returns, sorted, the ids that were given to Arrive in this round. They
// are kept until the next round starts.
func (l *Latch) Arrived(ctx context.Context) ([]string, error) {
	return l.ids(ctx, func(v *register.View) ([]string, error) {
		if v.Round != l.header.Round {
			return nil, l.superseded(v)
		}
		return l.coordinator.register.Arrived(ctx, l.name, v)
	})
}

// ids reads the latch and has list page through it, until that is not overtaken.
func (l *Latch) ids(ctx context.Context, list func(*register.View) ([]string, error)) ([]string, error) {
	for {
		r, err := l.ask(ctx, &call{edit: register.Keep})
		if err != nil {
			return nil, err
		}
		if ids, err := list(r.view); !errors.Is(err, register.ErrRaced) {
			return ids, l.wrap(err)
		}
	}
}

// superseded says why v is no longer about the handle's round.
func (l *Latch) superseded(v *register.View) error {
	if v.OutcomeOf(l.header.Round.Next()) == store.Deleted {
		return cmp.Or(failure(v, l.header.Round), ErrDeleted)
	}
	return cmp.Or(failure(v, l.header.Round), ErrReset)
}

// An Info is a snapshot of one round of a latch.
type Info struct {
	Name     string
	Round    uint64
	Count    int // the total, or -1 before Expect
	Arrived  int
	Named    bool
	Open     bool  // it has reached zero
	Err      error // why it has failed
	TTL      time.Duration
	Deadline time.Time // or zero
}

// Inspect describes the handle's round, as long as that is the latch's current one.
func (l *Latch) Inspect(ctx context.Context) (Info, error) {
	r, err := l.ask(ctx, &call{edit: register.Keep})
	if err != nil {
		return Info{}, err
	}
	if r.view.Round != l.header.Round {
		return Info{}, l.wrap(l.superseded(r.view))
	}
	return *describe(l.coordinator.group, l.name, r.view), nil
}

// List yields, sorted by name, the latches of g's namespace. It reads them a page
// at a time, and stops after any error but that of a single damaged name. It keeps
// none alive, and its figures may be a little behind those of Inspect.
func List(ctx context.Context, g *node.Group) iter.Seq2[Info, error] {
	group := link.Of(g)
	client := register.NewClient(group)
	return link.List(ctx, group, link.Latches, store.Latches, func(name string) (*Info, error) {
		v, err := client.Glance(ctx, name)
		if err != nil || !v.Exists() || v.Outcome == store.Deleted {
			return nil, wrap(name, err)
		}
		v = v.After(register.Overdue(group.NodeTime(group.Clock.Now())))
		return describe(group, name, &v), nil
	})
}

func describe(g *link.Group, name string, v *register.View) *Info {
	info := &Info{
		Name: name, Round: v.Round.Number - v.First, Count: v.Count, Arrived: min(v.Arrived, v.Count), Named: v.Named,
		Open: v.OutcomeOf(v.Round) == store.Opened, Err: failure(v, v.Round), TTL: v.TTL,
	}
	if v.Count == store.Unknown {
		info.Count = -1
	}
	if v.Deadline != 0 {
		info.Deadline = time.Now().Add(v.Deadline.Sub(g.NodeTime(g.Clock.Now())))
	}
	return info
}
