package trust

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// maxRetired is how many departures a marker remembers.
const maxRetired = 64

// enrol records the group's full list on its nodes, and retires whoever has left
// it. While clients move from {A,B,C} to {A,B,D}, one could otherwise hold A and
// C, and another B and D.
//
// A newcomer is written last, and sits out a lease from then: by that time every
// grant has run out that A or B gave to a client who still counted C.
func enrol(next []Sight, lease time.Duration) {
	var members, gone []store.Incarnation
	for _, s := range next {
		members = append(members, s.Incarnation())
		for _, departure := range s.Retired {
			gone = append(gone, departure.Who)
		}
	}
	slices.Sort(members)
	isMember := func(who store.Incarnation) bool { return slices.Contains(members, who) }
	if slices.ContainsFunc(gone, isMember) {
		return // it is this group's list that is out of date
	}
	for _, s := range next {
		gone = append(gone, slices.DeleteFunc(slices.Clone(s.Members), isMember)...)
	}

	outdated := func(s Sight) bool { return !slices.Equal(s.Members, members) }
	newcomer := func(s Sight) bool { return !s.Ready(s.Now) && !slices.Contains(s.Members, s.Incarnation()) }
	othersFirst := slices.ContainsFunc(next, func(s Sight) bool { return outdated(s) && !newcomer(s) })
	for i, s := range next {
		if !outdated(s) || newcomer(s) && othersFirst {
			continue
		}
		if newcomer(s) && len(gone) > 0 {
			s.ReadyAt = max(s.ReadyAt, s.Now.Add(lease))
		}
		s.Members, s.Retired = members, slices.Clone(s.Retired)
		for _, who := range gone {
			if !slices.ContainsFunc(s.Retired, func(d store.Departure) bool { return d.Who == who }) {
				s.Retired = append(s.Retired, store.Departure{Who: who, At: s.Now})
			}
		}
		s.Retired = s.Retired[max(0, len(s.Retired)-maxRetired):]
		next[i] = s
	}
}
