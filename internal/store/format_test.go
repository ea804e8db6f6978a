package store

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/clock"
)

var (
	anyText    = rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
	anyOutcome = rapid.SampledFrom([]Outcome{Opened, Aborted, Overdue, Reset, Deleted})
	anyNumber  = rapid.Uint64Range(0, math.MaxInt64)
)

func drawHeader(t *rapid.T) Header {
	h := Header{
		Round: Round{rapid.Uint64Min(1).Draw(t, "life"), anyNumber.Draw(t, "round")},
		First: anyNumber.Draw(t, "first"), Maker: rapid.Uint64().Draw(t, "maker"),
		Count:     rapid.IntRange(0, Unknown).Draw(t, "count"),
		OpenEnded: rapid.Bool().Draw(t, "open"), Named: rapid.Bool().Draw(t, "named"),
		TTL: time.Duration(anyNumber.Draw(t, "ttl")), Deadline: clock.NodeTime(anyNumber.Draw(t, "deadline")),
		Outcome: rapid.OneOf(rapid.Just(Running), anyOutcome).Draw(t, "outcome"),
		Reason:  anyText.Draw(t, "reason"), ReasonOf: anyNumber.Draw(t, "reason of"),
	}
	for _, id := range rapid.SliceOfN(anyText, 0, 3).Draw(t, "roster") {
		h.Roster = h.Roster.With(Named(id))
	}
	for _, outcome := range rapid.SliceOf(anyOutcome).Draw(t, "past") {
		h.Past = h.Past.With(outcome)
	}
	return h
}

func TestHeaderRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawHeader(t)
		s := scanner{rest: want.encode()}
		if got := s.header(); got != want || s.bad {
			t.Fatalf("%q came back as %+v (bad: %v)", want.encode(), got, s.bad)
		}
	})
}

// A1: a misread count could open a latch.
func TestChangedHeaderIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := drawHeader(t)
		text := []byte(want.encode())
		text[rapid.IntRange(0, len(text)-1).Draw(t, "at")] ^= rapid.ByteMin(1).Draw(t, "bits")
		s := scanner{rest: string(text)}
		if got := s.header(); got != want && !s.bad {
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

func TestMemberKeepsItsID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := "x" + anyText.Draw(t, "id")
		if got, named := ID(Named(want)); got != want || !named || !sound(Named(want)) {
			t.Fatalf("%q came back as %q", want, got)
		}
		countDowns := rapid.IntRange(1, 1e6).Draw(t, "count-downs")
		bundle := Bundle(countDowns, GroupID(rapid.Uint64().Draw(t, "group")), rapid.Uint64().Draw(t, "serial"))
		if _, named := ID(bundle); named || !sound(bundle) {
			t.Fatalf("%q is taken for a named or a damaged member", bundle)
		}
		if got := summarize([]Member{bundle, Named(want), Named("c2.")}).Arrivals(); got != countDowns+2 {
			t.Fatalf("%q and two ids stand for %d arrivals", bundle, got)
		}
	})
}

func TestNamespacesDoNotOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`(a|\{|\}|:|%|7B|7D|25){1,3}`), 2, 2, rapid.ID).Draw(t, "names")
		a, b := Namespace(names[0]).prefix(), Namespace(names[1]).prefix()
		if strings.HasPrefix(a, b) || strings.Index(a, "}") != len(a)-2 {
			t.Fatalf("prefixes %q and %q", a, b)
		}
	})
}
