package main

import (
	"cmp"
	"math"
	"slices"
)

// percentile returns the nearest-rank percentile, so that it is always a value
// that was observed. It is zero for no values.
func percentile[T cmp.Ordered](values []T, percent float64) T {
	if len(values) == 0 {
		var zero T
		return zero
	}
	rank := int(math.Ceil(percent * float64(len(values)) / 100))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// median is the mean of the middle two when there is no middle one.
func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// jain is Jain's fairness index: 1 for equal shares, 1/n when one of n gets
// everything, and 0 when nobody got anything.
func jain(shares []int) float64 {
	var sum, squares float64
	for _, share := range shares {
		sum += float64(share)
		squares += float64(share) * float64(share)
	}
	if sum == 0 {
		return 0
	}
	return sum * sum / (float64(len(shares)) * squares)
}
