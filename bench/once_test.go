package main

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/recipe/once"
)

func (f *fixture) doOnce(b *testing.B, i, bytes int) {
	_, err := once.Do(b.Context(), f.group, "once"+strconv.Itoa(i), time.Hour, func(context.Context) ([]byte, error) {
		return make([]byte, bytes), nil
	})
	check(b, err)
}

var resultSizes = matrix{unit: "bytes", sizes: []int{16, 16 << 10}}

// BenchmarkOnceFirst times the call that runs the function, and records its result.
func BenchmarkOnceFirst(b *testing.B) {
	resultSizes.run(b, func(b *testing.B, f *fixture, size int) {
		for i := 0; b.Loop(); i++ {
			f.doOnce(b, i, size)
		}
	})
}

// BenchmarkOnceRepeated times a call that finds the result.
func BenchmarkOnceRepeated(b *testing.B) {
	resultSizes.run(b, func(b *testing.B, f *fixture, size int) {
		f.doOnce(b, 0, size)
		for b.Loop() {
			f.doOnce(b, 0, size)
		}
	})
}
