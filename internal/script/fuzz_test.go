package script

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/errs"
)

var sampleMarker = "1 " + strings.Repeat("a", 40) + " 1800000000000000 1 2 1 1800000000000000"

// rejected reports whether a decoder failed, which it may only do with a clear error.
func rejected(t *testing.T, err error) bool {
	t.Helper()
	if err != nil && !errs.Permanent(err) {
		t.Fatalf("an unclear error: %v", err)
	}
	return err != nil
}

// Lists come to the fuzzer as lines.
func lines(text string) []string { return strings.Split(text, "\n") }

func FuzzReply(f *testing.F) {
	for _, seed := range []string{
		"ok 1 2 \n\n\n*2\n0\na\nb\n!DAMAGED", "ok 1 2 \n\n\n*1\n\n", "ok 1 2 \n\n\n*-1\n", "ok 1 2 w", "ok 1 2 *1",
		"marker 1 2 \n" + sampleMarker + "\n{}", "marker 1 2 ", "late 1 2 ", "refused 1 2 OOM",
		"full 1 2 \n\n\n?1\n\nchanged\n!OOM", "ok", "what 1 2 \n\n\n\n",
	} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, twoCalls bool) {
		calls := 1
		if twoCalls {
			calls = 2
		}
		reply, err := decodeReply(lines(text), calls)
		if errors.Is(err, ErrMarkerChanged) && reply.Marker == nil {
			t.Fatal("a changed marker was not given")
		}
		if errors.Is(err, ErrMarkerChanged) || errors.Is(err, ErrLate) || errors.Is(err, ErrRefused) || rejected(t, err) {
			return
		}
		if len(reply.Results) != calls {
			t.Fatalf("%d results for %d calls", len(reply.Results), calls)
		}
	})
}

func FuzzMarker(f *testing.F) {
	f.Add(sampleMarker, `{"nodes":3,"lease":30000000000,"founders":["a-1"],"retired":[{"who":"b-2","at":5}]}`)
	f.Add(sampleMarker, `{"lease":-1}`)
	f.Add("3 newer", "")
	f.Add("1 short 0 0 0 0 0", "[")
	f.Fuzz(func(t *testing.T, text, metadata string) {
		m, err := parseMarker(text, metadata)
		if rejected(t, err) || m.revision+1 < 0 {
			return
		}
		args := WriteMarker(m).Args
		again, err := parseMarker(args[1], args[2])
		if err != nil || again.text == m.text || again.Incarnation() != m.Incarnation() || again.QuarantineEnd != m.QuarantineEnd ||
			again.CaughtUp != m.CaughtUp || again.Fresh != m.Fresh || WriteMarker(again).Args[2] != args[2] || m.Lease < 0 {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

func FuzzSmallResults(f *testing.F) {
	f.Add("0", "redis_version:7.0.0")
	f.Fuzz(func(t *testing.T, text, list string) {
		page, err := List("l:", "", MaxPage).Parse(text, lines(list))
		if err != nil || !slices.Equal(page.Names, lines(list)) {
			t.Fatalf("page %v, %v", page, err)
		}
		info, err := Info().Parse(text, lines(list))
		if err != nil || len(info) > strings.Count(list, ":") {
			t.Fatalf("info %v, %v", info, err)
		}
	})
}
