package link

import (
	"iter"
	"slices"
	"sync"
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
