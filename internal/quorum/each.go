package quorum

import (
	"iter"
	"slices"
	"sync"
)

// concurrency is how many names are worked on at once: enough to fill batches, and
// few enough that other requests never wait long behind them.
const concurrency = 128

// Each calls work for all names, many at a time, and yields the results in order.
func Each[N, R any](names []N, work func(name N) (R, error)) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		for page := range slices.Chunk(names, concurrency) {
			results := make([]R, len(page))
			failures := make([]error, len(page))
			var workers sync.WaitGroup
			for i, name := range page {
				workers.Go(func() { results[i], failures[i] = work(name) })
			}
			workers.Wait()
			for i := range page {
				if !yield(results[i], failures[i]) {
					return
				}
			}
		}
	}
}
