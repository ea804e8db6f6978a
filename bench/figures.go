package main

import (
	"cmp"
	"slices"
	"strings"
)

// A figure is a line of the report's first table.
type figure struct {
	what    string
	against *record // nil unless value is a ratio, in which above 1 is better for quorate
	value   float64
	target  target
}

// A headline computes a figure of a race, unless a contender that it needs was left out.
type headline func(race) (figure, bool)

func (h headline) want(t target) headline {
	return func(r race) (figure, bool) {
		f, ok := h(r)
		f.target = t
		return f, ok
	}
}

// A pick chooses whom to compare with, or nil.
type pick func(race) *record

func named(name string) pick {
	return func(r race) *record {
		for _, rec := range r.records {
			if rec.name == name && len(rec.results) > 0 {
				return rec
			}
		}
		return nil
	}
}

var theBest = fastest(rival)

func fastest(k kind) pick {
	return func(r race) *record { return first(fastestFirst(r.finishers(k))) }
}

func lowest(m metric, kinds ...kind) pick {
	return func(r race) *record {
		records := r.finishers(kinds...)
		slices.SortFunc(records, func(a, b *record) int { return cmp.Compare(a.median(m), b.median(m)) })
		return first(records)
	}
}

func fastestFirst(records []*record) []*record {
	slices.SortFunc(records, func(a, b *record) int { return cmp.Compare(b.median(rate), a.median(rate)) })
	return records
}

func first(records []*record) *record {
	if len(records) == 0 {
		return nil
	}
	return records[0]
}

// faster is quorate's rate over another contender's.
func faster(than pick) headline {
	return ratio("rate", than, func(us, them *record) float64 { return us.median(rate) / them.median(rate) })
}

// shorter is another contender's time over quorate's.
func shorter(m metric, than pick) headline {
	what := strings.TrimSuffix(m.name, ", ms") + ", times shorter"
	return ratio(what, than, func(us, them *record) float64 { return them.median(m) / us.median(m) })
}

func ratio(what string, than pick, of func(us, them *record) float64) headline {
	return func(r race) (figure, bool) {
		us := named(r.subject())(r)
		them := than(r)
		if us == nil || them == nil {
			return figure{}, false
		}
		return figure{what: what, against: them, value: of(us, them)}, true
	}
}

// own is quorate's value of a metric, compared with nobody's.
func own(m metric) headline {
	return func(r race) (figure, bool) {
		us := named(r.subject())(r)
		if us == nil {
			return figure{}, false
		}
		return figure{what: m.name, value: us.median(m)}, true
	}
}

func (r race) figures() []figure {
	var figures []figure
	for _, compute := range r.headlines {
		f, ok := compute(r)
		if ok {
			figures = append(figures, f)
		}
	}
	return figures
}
