package link

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/store"
)

// width is how many names are worked on at once: enough to fill batches, and
// few enough that other requests never wait long behind them.
const width = 128

// Each calls work for all names, width of them at a time, and yields the
// results in order.
func Each[R any](names []string, work func(name string) (R, error)) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		for page := range slices.Chunk(names, width) {
			results, errs := make([]R, len(page)), make([]error, len(page))
			var workers sync.WaitGroup
			for i, name := range page {
				workers.Go(func() { results[i], errs[i] = work(name) })
			}
			workers.Wait()
			for i := range page {
				if !yield(results[i], errs[i]) {
					return
				}
			}
		}
	}
}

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
