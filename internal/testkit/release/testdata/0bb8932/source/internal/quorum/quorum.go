// Package quorum holds the arithmetic of majorities, and the errors that say
// why there is none.
package quorum

import (
	"cmp"
	"slices"
)

// Majority returns the least number of nodes that is more than half of n.
func Majority(n int) int { return n/2 + 1 }

// Lost reports whether no majority of n remains without the failed nodes.
func Lost(n, failed int) bool { return n-failed < Majority(n) }

// Reached returns the highest value that a majority has reached, given one
// value per node. It reorders values.
func Reached[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)-Majority(len(values))]
}

// Count returns how many of items satisfy ok.
func Count[T any](items []T, ok func(*T) bool) (n int) {
	for i := range items {
		if ok(&items[i]) {
			n++
		}
	}
	return n
}
