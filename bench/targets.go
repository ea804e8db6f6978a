package main

import (
	"cmp"
	"slices"
	"strings"
)

// A target judges a race. It has no verdict if a contender it needs was left out.
type target func(race) (verdict, bool)

type verdict struct {
	what    string
	against *entry // nil unless value is a ratio, in which above 1 is better for quorate
	value   float64
	goal    float64
	ceiling bool // the goal is an upper bound
}

// noGoal reports a figure without judging it.
const noGoal = 0

func (v verdict) met() bool {
	if v.ceiling {
		return v.value <= v.goal
	}
	return v.value >= v.goal
}

// A pick chooses whom to compare with, or nil.
type pick func(race) *entry

func named(name string) pick {
	return func(r race) *entry {
		for _, e := range r.entries {
			if e.name == name && len(e.results) > 0 {
				return e
			}
		}
		return nil
	}
}

func theBest(r race) *entry { return first(fastestFirst(r.finishers(rival))) }

func lowest(m metric, kinds ...kind) pick {
	return func(r race) *entry {
		entries := r.finishers(kinds...)
		slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.median(m), b.median(m)) })
		return first(entries)
	}
}

func fastestFirst(entries []*entry) []*entry {
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(b.median(rate), a.median(rate)) })
	return entries
}

func first(entries []*entry) *entry {
	if len(entries) == 0 {
		return nil
	}
	return entries[0]
}

func faster(goal float64, than pick) target {
	return ratio("rate", goal, than, func(us, them *entry) float64 { return us.median(rate) / them.median(rate) })
}

func shorter(goal float64, m metric, than pick) target {
	return ratio(strings.TrimSuffix(m.name, ", ms")+", times shorter", goal, than, func(us, them *entry) float64 { return them.median(m) / us.median(m) })
}

func ratio(what string, goal float64, than pick, of func(us, them *entry) float64) target {
	return func(r race) (verdict, bool) {
		us, them := named(quorateName)(r), than(r)
		if us == nil || them == nil {
			return verdict{}, false
		}
		return verdict{what: what, against: them, value: of(us, them), goal: goal}, true
	}
}

func atLeast(goal float64, m metric) target { return bound(goal, m, false) }
func atMost(goal float64, m metric) target  { return bound(goal, m, true) }

func bound(goal float64, m metric, ceiling bool) target {
	return func(r race) (verdict, bool) {
		us := named(quorateName)(r)
		if us == nil {
			return verdict{}, false
		}
		return verdict{what: m.name, value: us.median(m), goal: goal, ceiling: ceiling}, true
	}
}

func (r race) verdicts() []verdict {
	var verdicts []verdict
	for _, judge := range r.targets {
		if v, ok := judge(r); ok {
			verdicts = append(verdicts, v)
		}
	}
	return verdicts
}
