package link

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// List yields what describe says about each name of a kind, unless that is nil.
func List[I any](ctx context.Context, g *Group, use Use, kind store.Kind, describe func(name string) (*I, error)) iter.Seq2[I, error] {
	return func(yield func(I, error) bool) {
		var none I
		if err := CheckGroup(g); err != nil {
			yield(none, err)
			return
		}
		names, err := Names(ctx, g, use, kind)
		if err != nil {
			yield(none, err)
			return
		}
		for info, err := range Each(names, describe) {
			if err != nil && (!yield(none, err) || !errors.Is(err, quorum.ErrDamaged)) {
				return
			}
			if err == nil && info != nil && !yield(*info, nil) {
				return
			}
		}
	}
}

// Names returns, sorted, the names of a kind that some node of a majority has.
func Names(ctx context.Context, g *Group, use Use, kind store.Kind) ([]string, error) {
	for {
		first, err := Majority(ctx, g, use, Poll[store.Page]{Op: store.List(kind, "")}, nil)
		if err != nil {
			return nil, err
		}
		names := map[string]struct{}{}
		for _, page := range first.Replies {
			if err = Pages(ctx, g, kind, page, names); err != nil {
				break
			}
		}
		if err == nil || ctx.Err() != nil || quorum.Permanent(err) {
			return slices.Sorted(maps.Keys(names)), err
		}
	}
}

// Pages adds to names those on page and on the node's further pages.
func Pages(ctx context.Context, g *Group, kind store.Kind, page Reply[store.Page], names map[string]struct{}) (err error) {
	for who := page.Standing.Who; page.Standing.Who == who; {
		for _, name := range page.Value.Names {
			names[name] = struct{}{}
		}
		if page.Value.Next == "" {
			return nil
		}
		if page, err = One(ctx, g, page.Node, store.List(kind, page.Value.Next)); err != nil {
			return err
		}
	}
	return errors.New("the node restarted while it was being listed")
}
