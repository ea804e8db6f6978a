// Package trust decides what each node's marker should say: the namespace's
// lease, who founded it, who sits out and until when, and who has been replaced.
// It is pure: rounds of sights go in, and markers to be written come out.
package trust

import (
	"reflect"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A Sight is what one node showed in one round of probes.
type Sight struct {
	Node int
	store.Marker
	Now          clock.NodeTime
	Reincarnated bool // the group has seen an earlier incarnation of this node serve
}

// A Planner is what one group has learned about its namespace.
type Planner struct {
	Nodes  int           // the size of the group's list
	Wanted time.Duration // the lease to propose at a first start
	Lease  time.Duration // the namespace's; zero until it is known

	sawReady, sawCaughtUp bool
	previous              []Sight
}

// Started reports whether some node has been seen in service. Until then, a node
// that is merely slow must not be taken for one that is down.
func (p *Planner) Started() bool { return p.sawCaughtUp }

// Plan takes a round of sights, ordered by node, that began after the last one
// ended. It returns the markers to write, and whether to probe again at once.
func (p *Planner) Plan(sights []Sight) (writes []Sight, again bool) {
	for _, s := range sights {
		p.Lease = max(p.Lease, s.Lease)
		p.sawReady = p.sawReady || s.Ready(s.Now)
		p.sawCaughtUp = p.sawCaughtUp || s.CaughtUp
	}
	// Only when two rounds agree were these incarnations all alive at one moment.
	complete := len(sights) == p.Nodes
	steady := complete && slices.EqualFunc(sights, p.previous, func(a, b Sight) bool {
		return a.Incarnation() == b.Incarnation() && slices.Equal(a.Members, b.Members)
	})
	p.previous = sights

	writes = p.writes(sights, steady)
	return writes, len(writes) > 0 || complete && !steady && len(p.writes(sights, true)) > 0
}

// writes returns the markers that differ from what they should be.
func (p *Planner) writes(sights []Sight, steady bool) (writes []Sight) {
	next := slices.Clone(sights)
	if p.Lease != 0 || p.agreeOnLease(next) {
		founders := p.founders(sights, steady)
		for i := range next {
			p.schedule(&next[i], founders)
		}
		if steady {
			enrol(next, p.Lease)
		}
	}
	for i := range next {
		if !reflect.DeepEqual(next[i].Marker, sights[i].Marker) {
			writes = append(writes, next[i])
		}
	}
	return writes
}

// agreeOnLease settles the lease at a first start. Each node keeps the first
// proposal that reaches it, and the longest wins, so racing founders agree.
func (p *Planner) agreeOnLease(next []Sight) (agreed bool) {
	if len(next) < quorum.Majority(p.Nodes) {
		return false
	}
	agreed = true
	var longest time.Duration
	for i := range next {
		if longest = max(longest, next[i].Proposed); next[i].Proposed == 0 {
			next[i].Proposed, agreed = p.Wanted, false
		}
	}
	if agreed {
		p.Lease = longest
	}
	return agreed
}

// founders returns the incarnations that cannot have lost anything.
func (p *Planner) founders(sights []Sight, steady bool) []store.Incarnation {
	var all, satOut []store.Incarnation
	virgin := true
	for _, s := range sights {
		if slices.Contains(s.Founders, s.Incarnation()) && !s.Reincarnated {
			return s.Founders
		}
		virgin = virgin && s.Virgin && !s.Reincarnated
		all = append(all, s.Incarnation())
		if s.Ready(s.Now) {
			satOut = append(satOut, s.Incarnation())
		}
	}
	switch {
	case virgin && steady && !p.sawReady:
		return all
	case virgin && !p.sawCaughtUp && len(satOut) >= quorum.Majority(p.Nodes):
		return satOut // a first start with a node down
	}
	return nil
}

// schedule says from when a node counts.
func (p *Planner) schedule(s *Sight, founders []store.Incarnation) {
	s.Nodes, s.Lease = p.Nodes, p.Lease
	if s.Reincarnated {
		s.Virgin = false
		if slices.Contains(s.Founders, s.Incarnation()) { // by a client that knew no better
			s.Founders, s.CaughtUp, s.ReadyAt = nil, false, 0
		}
	}
	switch {
	case s.Virgin && slices.Contains(founders, s.Incarnation()):
		s.Founders, s.Virgin, s.CaughtUp, s.ReadyAt = founders, false, true, s.Since
	case !s.Ready(s.Now):
		s.ReadyAt = max(s.ReadyAt, s.Since.Add(p.Lease))
	}
}
