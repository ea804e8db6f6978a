package queue

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

var sampleKey = NewKey(1_800_000_000_000_000, 1, 1)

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

func FuzzPush(f *testing.F) {
	f.Add("0000000000011,w:00000000000a0000000000000001rC:00000000000b0000000000000002")
	f.Add("0000000000012,x:00000000000a0000000000000001")
	f.Add("0000000000013,qA1,:00000000000a0000000000000001")
	f.Fuzz(func(t *testing.T, message string) {
		push, ok := ParsePush(message)
		if !ok {
			return
		}
		if len(push.Page)*(2+serialSize+sentAtSize) > len(message) {
			t.Fatalf("%d notifications from %d bytes", len(push.Page), len(message))
		}
		for _, n := range push.Page {
			if n.Granted != 0 && n.Revoked {
				t.Fatalf("notification %+v", n)
			}
		}
	})
}

func FuzzSessionReply(f *testing.F) {
	f.Add(".")
	f.Add("E")
	f.Add("P2,w:00000000000a0000000000000001;x:00000000000a0000000000000001;>-")
	f.Add("P99999999999,")
	f.Fuzz(func(t *testing.T, text string) {
		s := script.Scanner{Rest: text}
		reply := scanSessionReply(&s)
		madeUpPages := len(reply.Pages) > len(text)
		if madeUpPages || reply.Expired && reply.Pages != nil {
			t.Fatalf("reply %+v", reply)
		}
	})
}

func FuzzEntries(f *testing.F) {
	f.Add(string(sampleKey[:]) + ":000000000001:0000000000000001w-h-1800000000000;worker")
	f.Add("12:3:4;")
	f.Fuzz(func(t *testing.T, text string) {
		page, err := parsePage("", lines(text))
		if rejected(t, err) {
			return
		}
		for _, e := range page.Entries {
			isWhole := len(e.Key) == len(Key{}) && e.Ticket >= 0 && strings.Contains(text, e.Identity)
			if !isWhole || e.Revoked && e.Granted {
				t.Fatalf("entry %+v", e)
			}
		}
	})
}

func FuzzStatus(f *testing.F) {
	for _, seed := range []string{"w", "qA5,", "-", "x", "rCU", "qA5,Babc", "qA99999999999999,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		status := scanStatus(&script.Scanner{Rest: text})
		madeUpGrant := status.Granted != 0 && !strings.ContainsAny(text[:1], "rw")
		if madeUpGrant || status.Alarm < 0 || status.Alarm > MaxTTL {
			t.Fatalf("status %+v", status)
		}
	})
}

func FuzzToken(f *testing.F) {
	f.Add("1800000000000000")
	f.Add("9007199254740993")
	f.Fuzz(func(t *testing.T, text string) {
		token, err := parseToken(text, nil)
		if !rejected(t, err) && float64(token) == float64(token+1) {
			t.Fatalf("token %d is more than Lua can count", token)
		}
	})
}
