package register

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
)

// A View is the value of a latch's register.
type View struct {
	record.Header
	Arrived int // in Header's round
	// Now is the latest time that a node showed while it was read.
	Now clock.NodeTime

	source source
}

// OutcomeOf tells how round has ended.
func (v *View) OutcomeOf(round record.Round) record.Outcome {
	switch {
	case round.Generation != v.Round.Generation:
		return record.Expired
	case round.Number > v.Round.Number:
		return record.Expired // a majority has gone back to a snapshot
	case round.Number < v.Round.Number:
		return v.Past.Ago(v.Round.Number - round.Number)
	case v.Outcome == record.Running && v.Arrived >= v.Count:
		return record.Opened
	}
	return v.Outcome
}

// ReasonFor returns why round was aborted, if it was and the reason is still kept.
func (v *View) ReasonFor(round record.Round) string {
	if v.ReasonOf != round.Number {
		return ""
	}
	return v.Reason
}

// ResultFor returns round's result, if it has one and that is still kept.
func (v *View) ResultFor(round record.Round) (value string, ok bool) {
	sameLatch := v.Round.Generation == round.Generation
	if sameLatch && v.Result.Exists && v.Result.Of == round.Number {
		return v.Result.Value, true
	}
	return "", false
}

// An Edit computes the header that should follow a view. It may run many times,
// and may be shown its own earlier result.
type Edit func(View) record.Header

// Keep is the Edit of a read.
func Keep(v View) record.Header { return v.Header }

// After returns v with edit applied.
func (v View) After(edit Edit) View {
	header := edit(v)
	if header.Round != v.Round {
		return View{Header: header, Now: v.Now}
	}
	v.Header = header
	return v
}

// Create makes a latch like spec, unless there is one. Each attempt takes a new
// generation from random, or a retry could revive one that has expired meanwhile.
func Create(spec record.Header, random func() uint64) Edit {
	// Rule: latch/each-attempt-picks-a-generation
	return func(v View) record.Header {
		made := spec
		switch {
		case !v.Exists():
			made.Round = record.Round{Generation: random() | 1}
		case v.Outcome == record.Deleted:
			next := v.next(record.Deleted)
			made.Round = next.Round
			made.Past = next.Past
			made.Reason = next.Reason
			made.ReasonOf = next.ReasonOf
			made.Result = next.Result
		default:
			return v.Header
		}
		made.FirstRound = made.Round.Number
		return made
	}
}

// Abort fails round, unless it has an outcome.
func Abort(round record.Round, reason string) Edit {
	return func(v View) record.Header {
		if v.OutcomeOf(round) == record.Running {
			v.Outcome = record.Aborted
			v.Reason = reason
			v.ReasonOf = round.Number
		}
		return v.Header
	}
}

// Resolve opens round with a result, unless it has an outcome. If keep is not zero, the
// latch lives for that long from now, and DeleteIfResultExpired then ends it.
func Resolve(round record.Round, value string, now clock.NodeTime, keep time.Duration) Edit {
	return func(v View) record.Header {
		// Rule: latch/first-result-stays
		if v.OutcomeOf(round) != record.Running {
			return v.Header
		}
		v.Outcome = record.Opened
		v.Result = record.Result{Exists: true, Of: round.Number, Value: value}
		if keep != 0 {
			v.Result.Until = now.Add(keep)
			v.TTL = max(v.TTL, keep)
		}
		return v.Header
	}
}

// DeleteIfResultExpired is Delete of a current round whose result has had its time at now.
func DeleteIfResultExpired(now clock.NodeTime, ttl time.Duration) Edit {
	return func(v View) record.Header {
		_, resolved := v.ResultFor(v.Round)
		expired := v.Result.Until != 0 && v.Result.Until <= now
		// Rule: latch/result-expires
		if resolved && expired {
			return Delete(v.Round, ttl)(v)
		}
		return v.Header
	}
}

// FailIfPastDeadline fails the current round if its deadline has passed at now.
func FailIfPastDeadline(now clock.NodeTime) Edit {
	return func(v View) record.Header {
		passed := v.Deadline != 0 && v.Deadline <= now
		if passed && v.OutcomeOf(v.Round) == record.Running {
			v.Outcome = record.DeadlinePassed
		}
		return v.Header
	}
}

// Expect gives round its count, unless it has one.
func Expect(round record.Round, total int) Edit {
	return func(v View) record.Header {
		if v.OutcomeOf(round) == record.Running && v.Count == record.UnknownCount {
			v.Count = total
		}
		return v.Header
	}
}

// Reset starts the round after round, unless somebody has.
func Reset(round record.Round) Edit {
	return func(v View) record.Header {
		if v.Round != round {
			return v.Header
		}
		return v.next(record.Reset)
	}
}

// Delete follows round with one that is deleted from the start, unless somebody
// has left it. What remains is kept for at most ttl.
func Delete(round record.Round, ttl time.Duration) Edit {
	return func(v View) record.Header {
		if v.Round != round {
			return v.Header
		}
		next := v.next(record.Deleted)
		next.Outcome = record.Deleted
		next.Expected = record.Summary{}
		next.TTL = min(next.TTL, ttl)
		return next
	}
}

// next returns the following round. If this one is running, it ends with cause.
func (v *View) next(cause record.Outcome) record.Header {
	outcome := v.OutcomeOf(v.Round)
	if outcome == record.Running {
		outcome = cause
	}
	h := v.Header
	h.Round = v.Round.Next()
	h.Outcome = record.Running
	h.Past = v.Past.With(outcome)
	if h.OpenEnded {
		h.Count = record.UnknownCount
	}
	if outcome == record.DeadlinePassed {
		h.Deadline = 0 // or the new round would be past it from its start
	}
	if h.Round.Number > h.ReasonOf+2 { // every reply carries it, so it goes once its waiters have had their chance
		h.Reason = ""
	}
	if h.Round.Number > h.Result.Of+2 { // likewise
		h.Result = record.Result{}
	}
	return h
}
