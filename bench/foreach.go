package main

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// batchFillers is enough goroutines to fill a group's batches.
const batchFillers = 256

// forEach calls step for each number below n, from several goroutines. Each stops at its first error.
func forEach(n, goroutines int, step func(i int) error) error {
	var taken atomic.Int64
	var all errgroup.Group
	for range min(n, goroutines) {
		all.Go(func() error {
			for {
				i := int(taken.Add(1)) - 1
				if i >= n {
					return nil
				}
				if err := step(i); err != nil {
					return err
				}
			}
		})
	}
	return all.Wait()
}
