package quorum

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// List yields what describe says about each name that has prefix, unless that is nil.
// It stops after any error but that of a single damaged name.
func List[I any](
	ctx context.Context, g *Group, p Primitive, prefix script.Prefix, describe func(name string) (*I, error),
) iter.Seq2[I, error] {
	return func(yield func(I, error) bool) {
		var none I
		names, err := Names(ctx, g, p, prefix)
		if err != nil {
			yield(none, err)
			return
		}
		for info, err := range Each(names, describe) {
			goOn := true
			switch {
			case err != nil:
				goOn = yield(none, err) && errors.Is(err, errs.ErrDamaged)
			case info != nil:
				goOn = yield(*info, nil)
			}
			if !goOn {
				return
			}
		}
	}
}

// Names returns, sorted, the names with prefix that some node of a majority has.
func Names(ctx context.Context, g *Group, p Primitive, prefix script.Prefix) ([]string, error) {
	if err := CheckGroup(g); err != nil {
		return nil, err
	}
	if err := g.Admit(ctx); err != nil {
		return nil, err
	}
	l := listing{group: g, primitive: p, prefix: prefix, began: g.Clock.Now()}
	for {
		firstPages, err := AskMajority(ctx, g, p, FanOut[script.Page]{Call: script.List(prefix, "", script.MaxPage)}, nil)
		if err != nil {
			return nil, err
		}
		l.names = map[string]struct{}{}
		for _, page := range firstPages.Replies {
			err = l.readFrom(ctx, page)
			if err != nil {
				break // and start over, with whichever nodes answer then
			}
		}
		if err == nil || ctx.Err() != nil || errs.Permanent(err) {
			return slices.Sorted(maps.Keys(l.names)), err
		}
	}
}

// A listing is one run of Names.
type listing struct {
	group     *Group
	primitive Primitive
	prefix    script.Prefix
	began     clock.Time
	names     map[string]struct{}
}

// readFrom adds the names on page, and on its node's further pages.
func (l *listing) readFrom(ctx context.Context, page Reply[script.Page]) (err error) {
	incarnation := page.State.Incarnation
	for page.State.Incarnation == incarnation {
		for _, name := range page.Value.Names {
			l.names[name] = struct{}{}
		}
		if page.Value.Next == "" {
			return nil
		}
		next := script.List(l.prefix, page.Value.Next, script.MaxPage)
		delay := l.group.Clock.Now().Sub(l.began) / 2
		page, err = AskHedged(ctx, l.group, l.primitive, page.Node, next, delay)
		if err != nil {
			return err
		}
	}
	return errors.New("the node restarted while it was being listed")
}
