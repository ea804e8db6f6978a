package record

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

var (
	anyText    = rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
	anyOutcome = rapid.SampledFrom([]Outcome{Opened, Aborted, DeadlinePassed, Reset, Deleted})
	anyNumber  = rapid.Uint64Range(0, math.MaxInt64)
)

func drawHeader(t *rapid.T) Header {
	h := Header{
		Round:      Round{Generation: rapid.Uint64Min(1).Draw(t, "generation"), Number: anyNumber.Draw(t, "round")},
		FirstRound: anyNumber.Draw(t, "first"), Creator: rapid.Uint64().Draw(t, "creator"),
		Count:     rapid.IntRange(0, UnknownCount).Draw(t, "count"),
		OpenEnded: rapid.Bool().Draw(t, "open"), Named: rapid.Bool().Draw(t, "named"),
		TTL: time.Duration(anyNumber.Draw(t, "ttl")), Deadline: clock.NodeTime(anyNumber.Draw(t, "deadline")),
		Outcome: rapid.OneOf(rapid.Just(Running), anyOutcome).Draw(t, "outcome"),
		Reason:  anyText.Draw(t, "reason"), ReasonOf: anyNumber.Draw(t, "reason of"),
	}
	if rapid.Bool().Draw(t, "resolved") {
		h.Result = Result{
			Exists: true, Of: anyNumber.Draw(t, "result of"),
			Value: anyText.Draw(t, "result"), Until: clock.NodeTime(anyNumber.Draw(t, "until")),
		}
	}
	for _, id := range rapid.SliceOfN(anyText, 0, 3).Draw(t, "expected ids") {
		h.Expected = h.Expected.With(Named(id))
	}
	for _, outcome := range rapid.SliceOf(anyOutcome).Draw(t, "past") {
		h.Past = h.Past.With(outcome)
	}
	return h
}

func TestHeaderRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawHeader(t)
		s := script.Scanner{Rest: want.encode()}
		if got := scanHeader(&s); got != want || s.Bad {
			t.Fatalf("%q came back as %+v (bad: %v)", want.encode(), got, s.Bad)
		}
	})
}

// A1: a misread count could open a latch.
func TestChangedHeaderIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawHeader(t)
		text := []byte(want.encode())
		text[rapid.IntRange(0, len(text)-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "bits")
		s := script.Scanner{Rest: string(text)}
		if got := scanHeader(&s); got != want && !s.Bad {
			t.Fatalf("%q passed as %+v", text, got)
		}
	})
}

// A6: an outcome is remembered through 256 changes of outcome, and no longer.
func TestHistoryAgainstAList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var history History
		var newestFirst []Outcome
		pattern := rapid.SliceOfN(anyOutcome, 1, 12).Draw(t, "pattern")
		for i := range rapid.SampledFrom([]int{0, 1, 20, 257, 258, 600}).Draw(t, "rounds") {
			history = history.With(pattern[i%len(pattern)])
			newestFirst = slices.Insert(newestFirst, 0, pattern[i%len(pattern)])
		}
		changes := 0
		for i, want := range append(newestFirst, Expired) {
			if i > 0 && want != newestFirst[i-1] {
				changes++
			}
			if changes > 256 {
				want = Expired
			}
			if got := history.Ago(uint64(i + 1)); got != want {
				t.Fatalf("%d rounds ago: %c, want %c", i+1, got, want)
			}
		}
	})
}

func TestElementKeepsItsID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := "x" + anyText.Draw(t, "id")
		if got, named := IDOf(Named(want)); got != want || !named || !isSound(Named(want)) {
			t.Fatalf("%q came back as %q", want, got)
		}
		countDowns := rapid.IntRange(1, 1e6).Draw(t, "count-downs")
		bundle := Bundle(countDowns, script.GroupID(rapid.Uint64().Draw(t, "group")), rapid.Uint64().Draw(t, "serial"))
		if _, named := IDOf(bundle); named || !isSound(bundle) {
			t.Fatalf("%q is taken for a named or a damaged element", bundle)
		}
		if got := (Summary{}).With(bundle).With(Named(want)).With(Named("c2.")).Arrivals(); got != countDowns+2 {
			t.Fatalf("%q and two ids stand for %d arrivals", bundle, got)
		}
	})
}
