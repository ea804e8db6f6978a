package main

import (
	"slices"
	"time"
)

// A metric is one number that a trial yields.
type metric struct {
	name string
	of   func(result) float64
}

var (
	rate       = metric{"ops/s", func(r result) float64 { return float64(r.Operations) / r.Elapsed.Seconds() }}
	medianWait = metric{"p50 wait, ms", func(r result) float64 { return milliseconds(r.MedianWait) }}
	worstWait  = metric{"worst wait, ms", func(r result) float64 { return milliseconds(r.WorstWait) }}
	writerP99  = metric{"writers' p99, ms", func(r result) float64 { return milliseconds(r.WriterP99) }}
	fairness   = metric{"Jain fairness", func(r result) float64 { return r.Fairness }}
	clientCPU  = metric{"client µs/op", func(r result) float64 { return r.perOperation(r.ClientCPU) }}
	serverCPU  = metric{"servers µs/op", func(r result) float64 { return r.perOperation(r.ServerCPU) }}
	relayCPU   = metric{"relay µs/op", func(r result) float64 { return r.perOperation(r.RelayCPU) }}
	realDelay  = metric{"delay added, ms", func(r result) float64 { return milliseconds(r.Delay) }}

	heapGrowth      = growth("heap", func(f footprint) float64 { return float64(f.HeapBytes) })
	goroutineGrowth = growth("goroutines", func(f footprint) float64 { return float64(f.Goroutines) })
)

// growth leaves out the first half of a trial, in which bounded queues fill.
// It is 1 for a flat size, and up to 2 for a steady leak.
func growth(name string, size func(footprint) float64) metric {
	return metric{name + " at the end over half-way", func(r result) float64 {
		return size(r.Footprints[footprints]) / size(r.Footprints[footprints/2])
	}}
}

func (r result) perOperation(total time.Duration) float64 {
	return total.Seconds() * 1e6 / float64(r.Operations)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// An entry is a contender with its results on one row.
type entry struct {
	contender
	results []result
	trouble trouble
}

func (e *entry) median(m metric) float64 {
	var values []float64
	for _, r := range e.results {
		values = append(values, m.of(r))
	}
	return median(values)
}

// A race is a row with its entries.
type race struct {
	row
	entries []*entry
}

// finishers are the entries of these kinds that have a result.
func (r race) finishers(kinds ...kind) []*entry {
	return slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool {
		return len(e.results) == 0 || !slices.Contains(kinds, e.kind)
	})
}
