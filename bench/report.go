package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

func printReport(out io.Writer, setup []string, races []race, opts options) {
	fmt.Fprintf(out, "## Ratios\n\nMedians of %d repetitions. Above 1x, quorate is ahead.\n\n", opts.repetitions)
	printHeader(out, "Row", "Figure", "Against", "Measured", "Target", "Met")
	for _, r := range races {
		for _, v := range r.verdicts() {
			printCells(out, append([]string{r.name}, v.cells()...)...)
		}
	}
	for _, r := range races {
		printRace(out, r)
	}

	fmt.Fprint(out, "\n## Setup\n\n")
	for _, line := range setup {
		fmt.Fprintln(out, "-", line)
	}
	fmt.Fprintf(out, "- A trial is a process of its own, and lasts %v, or a multiple of it where waits are long. No wait can be much longer than its trial.\n", opts.duration)
	fmt.Fprintln(out, "- No peer has a shared mode: their readers take the mutex.")
	fmt.Fprintln(out, "- A peer's live heap is that of its latest collection; quorate's is collected for each reading, at its own cost.")
	if !opts.repeatAll {
		fmt.Fprintln(out, "- Every contender runs once. Only quorate, the two fastest three-node peers and those named under \"Against\" are repeated.")
	}
	described := make(map[string]bool)
	for _, r := range races {
		for _, e := range r.entries {
			if !described[e.name] {
				fmt.Fprintf(out, "- `%s`: %s.\n", e.name, e.about)
			}
			described[e.name] = true
		}
	}
}

func (v verdict) cells() []string {
	against, unit, limit := "", "", "≥ "
	if v.against != nil {
		against, unit = v.against.label(), "x"
	}
	if v.ceiling {
		limit = "≤ "
	}
	goal, met := fmt.Sprint(limit, v.goal, unit), "**no**"
	if v.goal == noGoal {
		goal, met = "", ""
	} else if v.met() {
		met = "yes"
	}
	return []string{v.what, against, number(v.value) + unit, goal, met}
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
	printHeader(out, append(header, "Trouble")...)
	for _, e := range r.entries {
		cells := []string{e.label(), strconv.Itoa(len(e.results)), e.rateRange()}
		for _, m := range columns {
			cells = append(cells, number(e.median(m)))
		}
		if r.fault != nil {
			cells = append(cells,
				e.overTime(func(f footprint) float64 { return float64(f.HeapBytes) / 1e6 }),
				e.overTime(func(f footprint) float64 { return float64(f.Goroutines) }))
		}
		printCells(out, append(cells, e.trouble.String())...)
	}
}

// columns are the metrics that mean something on this row.
func (r row) columns() []metric {
	columns := []metric{rate, clientCPU, serverCPU}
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
	return columns
}

func (e *entry) label() string {
	if e.onOneNode() {
		return e.name + " (one node)"
	}
	return e.name
}

func (e *entry) rateRange() string {
	if len(e.results) < 2 {
		return ""
	}
	var rates []float64
	for _, r := range e.results {
		rates = append(rates, rate.of(r))
	}
	return number(slices.Min(rates)) + "-" + number(slices.Max(rates))
}

func (e *entry) overTime(size func(footprint) float64) string {
	var steps []string
	for i := range footprints + 1 {
		steps = append(steps, number(e.median(metric{of: func(r result) float64 { return size(r.Footprints[i]) }})))
	}
	return strings.Join(steps, " → ")
}

func (t trouble) String() string {
	var parts []string
	if t.Violation != "" {
		parts = append(parts, "**"+t.Violation+"**")
	}
	if t.Errors > 0 {
		parts = append(parts, fmt.Sprintf("%d errors, first: %.160s", t.Errors, t.FirstError))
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
	return strconv.FormatFloat(x, 'f', max(2-int(math.Floor(math.Log10(math.Abs(x)))), 0), 64)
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
