package register

import (
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A View is the value of a latch's register.
type View struct {
	store.Header
	Arrived int // in Header's round

	source source
}

// OutcomeOf tells how round has ended.
func (v *View) OutcomeOf(round store.Round) store.Outcome {
	switch {
	case round.Life != v.Round.Life:
		return store.Expired
	case round.Number > v.Round.Number:
		return store.Expired // a majority has gone back to a snapshot
	case round.Number < v.Round.Number:
		return v.Past.Ago(v.Round.Number - round.Number)
	case v.Outcome == store.Running && v.Arrived >= v.Count:
		return store.Opened
	}
	return v.Outcome
}

// An Edit computes the header that should follow a view. It may run many times,
// and may be shown its own earlier result.
type Edit func(View) store.Header

// Keep is the Edit of a read.
func Keep(v View) store.Header { return v.Header }

// After returns v with edit applied.
func (v View) After(edit Edit) View {
	header := edit(v)
	if header.Round != v.Round {
		return View{Header: header}
	}
	v.Header = header
	return v
}

// Create makes a latch like spec, unless there is one. Each attempt takes a new
// life from random, or a retry could revive one that has expired meanwhile.
func Create(spec store.Header, random func() uint64) Edit {
	return func(v View) store.Header {
		made := spec
		switch {
		case !v.Exists():
			made.Round = store.Round{Life: random() | 1}
		case v.Outcome == store.Deleted:
			next := v.next(store.Deleted)
			made.Round, made.Past, made.Reason, made.ReasonOf = next.Round, next.Past, next.Reason, next.ReasonOf
		default:
			return v.Header
		}
		made.First = made.Round.Number
		return made
	}
}

// Abort fails round, unless it has an outcome.
func Abort(round store.Round, reason string) Edit {
	return func(v View) store.Header {
		if v.OutcomeOf(round) == store.Running {
			v.Outcome, v.Reason, v.ReasonOf = store.Aborted, reason, round.Number
		}
		return v.Header
	}
}

// Overdue fails the current round if its deadline has passed at now.
func Overdue(now clock.NodeTime) Edit {
	return func(v View) store.Header {
		if v.Deadline != 0 && v.Deadline <= now && v.OutcomeOf(v.Round) == store.Running {
			v.Outcome = store.Overdue
		}
		return v.Header
	}
}

// Expect gives round its count, unless it has one.
func Expect(round store.Round, total int) Edit {
	return func(v View) store.Header {
		if v.OutcomeOf(round) == store.Running && v.Count == store.Unknown {
			v.Count = total
		}
		return v.Header
	}
}

// Reset starts the round after round, unless somebody has.
func Reset(round store.Round) Edit {
	return func(v View) store.Header {
		if v.Round != round {
			return v.Header
		}
		return v.next(store.Reset)
	}
}

// Delete follows round with one that is deleted from the start, unless somebody
// has left it. What remains is kept for at most ttl.
func Delete(round store.Round, ttl time.Duration) Edit {
	return func(v View) store.Header {
		if v.Round != round {
			return v.Header
		}
		next := v.next(store.Deleted)
		next.Outcome, next.Roster, next.TTL = store.Deleted, store.Summary{}, min(next.TTL, ttl)
		return next
	}
}

// next returns the following round. If this one is running, it ends with cause.
func (v *View) next(cause store.Outcome) store.Header {
	if outcome := v.OutcomeOf(v.Round); outcome != store.Running {
		cause = outcome
	}
	h := v.Header
	h.Round, h.Outcome, h.Past = v.Round.Next(), store.Running, v.Past.With(cause)
	if h.OpenEnded {
		h.Count = store.Unknown
	}
	if cause == store.Overdue {
		h.Deadline = 0 // or the new round would be overdue from its start
	}
	if h.Round.Number > h.ReasonOf+2 { // every reply carries it, so it goes once its waiters have had their chance
		h.Reason = ""
	}
	return h
}
