package record

import (
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

var sampleBallot = Ballot{Number: 1, Nonce: 1}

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

func FuzzRecord(f *testing.F) {
	h := Header{Round: Round{1, 2}, Count: 3, TTL: time.Second, Past: "o1a1", Reason: "a b"}
	ballots := sampleBallot.encode() + " " + sampleBallot.encode() + " "
	f.Add("1 " + ballots + string(h.Round.Tag()) + ",id,2+1=3,99;|" + h.encode())
	f.Add("RL1 " + ballots + "|")
	f.Add("1 " + ballots + "|1.0 1 1 - ")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRecord(text, nil)
		if rejected(t, err) {
			return
		}
		s := script.Scanner{Rest: r.encode()}
		if again := scanHeader(&s); again != r.Header || s.Bad || r.Count < 0 || r.Set(r.Round.Tag()).Size < 0 {
			t.Fatalf("%+v came back as %+v", r, again)
		}
	})
}

func FuzzHistory(f *testing.F) {
	f.Add("o12a1", uint64(13))
	f.Add("99o", uint64(1))
	f.Fuzz(func(t *testing.T, text string, ago uint64) {
		if got := History(text).Ago(ago); got != Expired && strings.IndexByte(text, byte(got)) < 0 {
			t.Fatalf("outcome %c is not in the history", got)
		}
	})
}

func FuzzNotifications(f *testing.F) {
	f.Add("- " + sampleBallot.encode() + " 3 a b0000000000000001.2 " + sampleBallot.encode() + " 1 c")
	f.Add("- " + sampleBallot.encode() + " 9223372036854775807 a")
	f.Fuzz(func(t *testing.T, message string) {
		for _, a := range ParsePush(message).Notifications {
			if !strings.Contains(message, a.Accepted.encode()) || !strings.Contains(message, " "+a.Name) {
				t.Fatalf("notification %+v", a)
			}
		}
	})
}

func FuzzSmallResults(f *testing.F) {
	f.Add("id", Named("ann")+"\n"+Bundle(3, 1, 2))
	f.Add("id", "01")
	f.Add(sampleBallot.encode(), "")
	offered := []Element{Named("ann"), Named("bob")}
	f.Fuzz(func(t *testing.T, text, list string) {
		page, err := Fetch("a", "t", 0, 1).Parse(text, lines(list))
		if !rejected(t, err) {
			for _, element := range page.Elements {
				if id, named := IDOf(element); named && Named(id) != element {
					t.Fatalf("element %q", element)
				}
			}
		}
		page, err = Offer("a", Set{}, offered, false).Parse(text, lines(list))
		if !rejected(t, err) && len(page.Elements) != len(offered)-strings.Count(list, "0") {
			t.Fatalf("lacking %q", page.Elements)
		}
		minimum, err := RaiseMinimumPromise(Ballot{}).Parse(text, lines(list))
		if !rejected(t, err) && !strings.HasPrefix(text, minimum.encode()) {
			t.Fatalf("minimum promise %v", minimum)
		}
		changed, err := Changes(0, 1).Parse(text, lines(list))
		if err != nil || len(changed.Names) != len(lines(list)) {
			t.Fatalf("changes %v, %v", changed, err)
		}
	})
}
