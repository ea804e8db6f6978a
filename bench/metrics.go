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
	rate       = metric{name: "ops/s", of: result.rate}
	medianWait = metric{name: "p50 wait, ms", of: func(r result) float64 { return milliseconds(r.MedianWait) }}
	worstWait  = metric{name: "worst wait, ms", of: func(r result) float64 { return milliseconds(r.WorstWait) }}
	writerP99  = metric{name: "writers' p99, ms", of: func(r result) float64 { return milliseconds(r.WriterP99) }}
	fairness   = metric{name: "Jain fairness", of: func(r result) float64 { return r.Fairness }}
	clientCPU  = metric{name: "client µs/op", of: func(r result) float64 { return r.perOperation(r.ClientCPU) }}
	serverCPU  = metric{name: "servers µs/op", of: func(r result) float64 { return r.perOperation(r.ServerCPU) }}
	relayCPU   = metric{name: "relay µs/op", of: func(r result) float64 { return r.perOperation(r.RelayCPU) }}
	realDelay  = metric{name: "delay added, ms", of: func(r result) float64 { return milliseconds(r.Delay) }}

	serverBytes = metric{name: "servers B/op", of: func(r result) float64 {
		return r.countPerOperation(r.ServerBytes)
	}}
	scriptCalls = metric{name: "script calls/op", of: func(r result) float64 {
		return r.countPerOperation(r.ScriptCalls)
	}}
	longestScript = metric{name: "longest script, ms", of: func(r result) float64 {
		return milliseconds(r.LongestScript)
	}}

	heapGrowth      = growth("heap", func(f footprint) float64 { return float64(f.HeapBytes) })
	goroutineGrowth = growth("goroutines", func(f footprint) float64 { return float64(f.Goroutines) })
)

// growth leaves out the first half of a trial, in which bounded queues fill.
// It is 1 for a flat size, and up to 2 for a steady leak.
func growth(name string, size func(footprint) float64) metric {
	return metric{name: name + " at the end over half-way", of: func(r result) float64 {
		return size(r.Footprints[footprints]) / size(r.Footprints[footprints/2])
	}}
}

func (r result) rate() float64 { return r.perSecond(r.Operations) }

func (r result) perSecond(count int) float64 { return float64(count) / r.Elapsed.Seconds() }

func (r result) countPerOperation(count int) float64 { return float64(count) / float64(r.Operations) }

func (r result) perOperation(total time.Duration) float64 {
	return total.Seconds() * 1e6 / float64(r.Operations)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// A record is a contender with its results on one row.
type record struct {
	contender
	results  []result
	failures failures
}

func (rec *record) median(m metric) float64 {
	var values []float64
	for _, r := range rec.results {
		values = append(values, m.of(r))
	}
	return median(values)
}

// A race is a row with its records.
type race struct {
	row
	records []*record
}

// finishers are the records of these kinds that have a result.
func (r race) finishers(kinds ...kind) []*record {
	return slices.DeleteFunc(slices.Clone(r.records), func(rec *record) bool {
		return len(rec.results) == 0 || !slices.Contains(kinds, rec.kind)
	})
}
