package main

import (
	"math"
	"strconv"
)

// A target is the bound that a figure should keep. The zero value is no target.
type target struct {
	Relation relation
	Bound    float64
}

type relation string

const (
	noLess relation = "at least"
	noMore relation = "at most"
)

func atLeast(bound float64) target { return target{Relation: noLess, Bound: bound} }

func atMost(bound float64) target { return target{Relation: noMore, Bound: bound} }

func (t target) String() string {
	if t == (target{}) {
		return ""
	}
	return string(t.Relation) + " " + strconv.FormatFloat(t.Bound, 'f', -1, 64)
}

// mark says whether value meets the target. One that came of a division by zero meets none.
func (t target) mark(value float64) string {
	if t == (target{}) {
		return ""
	}
	met := value >= t.Bound
	if t.Relation == noMore {
		met = value <= t.Bound
	}
	if met && !math.IsInf(value, 0) {
		return "yes"
	}
	return "**no**"
}
