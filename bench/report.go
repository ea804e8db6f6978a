package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

func printRaces(out io.Writer, races []race, opts options) {
	if len(races) == 0 {
		return
	}
	fmt.Fprintf(out, "## Ratios\n\nMedians of %d repetitions. Above 1x, quorate is ahead. "+
		"The targets are for three nodes.\n\n", opts.repetitions)
	printHeader(out, "Row", "Figure", "Against", "Measured", "Target", "Met")
	for _, r := range races {
		for _, f := range r.figures() {
			printCells(out, append([]string{r.name}, f.cells()...)...)
		}
	}
	for _, r := range races {
		printRace(out, r)
	}
}

func printSetup(out io.Writer, setup []string, races []race, opts options) {
	fmt.Fprint(out, "\n## Setup\n\n")
	for _, line := range setup {
		fmt.Fprintln(out, "-", line)
	}
	fmt.Fprintf(out, "- Script calls are timed by SLOWLOG, which counts time for which a node had no core. "+
		"A longest call of 0 means that none reached %v.\n", slowScript)
	if len(races) == 0 {
		return
	}
	fmt.Fprintf(out, "- A trial is a process of its own, and lasts %v, or a multiple of it where waits are long. "+
		"No wait can be much longer than its trial.\n", opts.duration)
	fmt.Fprintln(out, "- No other library has a shared mode: their readers take the mutex.")
	fmt.Fprintln(out, "- Another library's live heap is that of its latest collection; "+
		"quorate's is collected for each reading, at its own cost.")
	if !opts.repeatAll {
		fmt.Fprintln(out, "- Every contender runs once. "+
			"Only quorate, the two fastest others on all nodes and those named under \"Against\" are repeated.")
	}
	var entered []contender
	for _, r := range races {
		for _, rec := range r.records {
			entered = append(entered, rec.contender)
		}
	}
	for _, c := range distinct(entered) {
		fmt.Fprintf(out, "- `%s`: %s.\n", c.name, c.about)
	}
}

func (f figure) cells() []string {
	if f.against == nil {
		return []string{f.what, "", number(f.value), f.target.String(), f.target.mark(f.value)}
	}
	return []string{f.what, f.against.label(), number(f.value) + "x", f.target.String(), f.target.mark(f.value)}
}

func printRace(out io.Writer, r race) {
	columns := r.columns()
	header := []string{"Contender", "Trials", "Range of ops/s"}
	for _, m := range columns {
		header = append(header, m.name)
	}
	if r.fault != nil {
		header = append(header, "live heap over time, MB", "goroutines over time")
	}
	fmt.Fprintf(out, "\n### %s: %s\n\n", r.name, r.about)
	printHeader(out, append(header, "Failures")...)
	for _, rec := range r.records {
		cells := []string{rec.label(), strconv.Itoa(len(rec.results)), rec.rateRange()}
		for _, m := range columns {
			cells = append(cells, number(rec.median(m)))
		}
		if r.fault != nil {
			cells = append(cells,
				rec.overTime(func(f footprint) float64 { return float64(f.HeapBytes) / 1e6 }),
				rec.overTime(func(f footprint) float64 { return float64(f.Goroutines) }))
		}
		printCells(out, append(cells, rec.failures.String())...)
	}
}

// columns are the metrics that mean something on this row.
func (r row) columns() []metric {
	columns := []metric{rate, clientCPU, serverCPU, serverBytes, longestScript}
	if r.delayed {
		columns = append(columns, relayCPU, realDelay)
	}
	switch load := r.load.(type) {
	case cycleLoad:
		columns = append(columns, medianWait, worstWait)
	case lockLoad:
		if r.fault == nil {
			columns = append(columns, medianWait, worstWait)
		}
		if load.readers > 0 && load.readers < load.clients {
			columns = append(columns, writerP99)
		} else if load.oneName {
			columns = append(columns, fairness)
		}
	}
	return append(columns, r.extraColumns...)
}

func (rec *record) label() string {
	if rec.onOneNode() {
		return rec.name + " (one node)"
	}
	return rec.name
}

func (rec *record) rateRange() string {
	if len(rec.results) < 2 {
		return ""
	}
	var rates []float64
	for _, r := range rec.results {
		rates = append(rates, rate.of(r))
	}
	return number(slices.Min(rates)) + "-" + number(slices.Max(rates))
}

func (rec *record) overTime(size func(footprint) float64) string {
	var steps []string
	for i := range footprints + 1 {
		atStep := metric{of: func(r result) float64 { return size(r.Footprints[i]) }}
		steps = append(steps, number(rec.median(atStep)))
	}
	return strings.Join(steps, " → ")
}

func (f failures) String() string {
	var parts []string
	if f.Violation != "" {
		parts = append(parts, "**"+f.Violation+"**")
	}
	if f.Errors > 0 {
		parts = append(parts, fmt.Sprintf("%d errors, first: %.160s", f.Errors, f.FirstError))
	}
	return strings.Join(parts, "; ")
}

// number keeps at least three significant digits, without an exponent.
func number(x float64) string {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return "-"
	}
	if x == math.Trunc(x) {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	magnitude := int(math.Floor(math.Log10(math.Abs(x))))
	return strconv.FormatFloat(x, 'f', max(2-magnitude, 0), 64)
}

func printHeader(out io.Writer, titles ...string) {
	printCells(out, titles...)
	fmt.Fprintln(out, strings.Repeat("|---", len(titles))+"|")
}

var cellEscaper = strings.NewReplacer("\n", "; ", "|", `\|`)

func printCells(out io.Writer, cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(out, "| %s ", cellEscaper.Replace(cell))
	}
	fmt.Fprintln(out, "|")
}
