package store

import (
	"hash/crc32"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
)

// A Round names one use of a latch.
type Round struct {
	Life   uint64 // random and not zero; lasts from creation until expiry
	Number uint64
}

// Next returns the round that follows r.
func (r Round) Next() Round { return Round{r.Life, r.Number + 1} }

// Tag names the set of r's arrivals.
func (r Round) Tag() Tag { return Tag(r.appendTag(make([]byte, 0, 24))) }

func (r Round) appendTag(text []byte) []byte {
	return strconv.AppendUint(append(appendHex(text, r.Life, 16), '.'), r.Number, 10)
}

// An Outcome says how a round ended.
type Outcome byte

// The outcomes.
const (
	Running Outcome = 0
	Opened  Outcome = 'o'
	Aborted Outcome = 'a'
	Overdue Outcome = 't'
	Reset   Outcome = 'r'
	Deleted Outcome = 'd'
	Expired Outcome = 'x' // never stored: the round is forgotten
)

// Unknown is the count of a round that has not been told one yet.
const Unknown = math.MaxInt32

// A Header is the part of a latch that only a ballot can change. The zero
// Header means that there is no latch.
type Header struct {
	Round     Round
	First     uint64 // the number of the round in which the latch was last created
	Maker     uint64 // random; tells the call that created it
	Count     int
	OpenEnded bool    // each round starts with an Unknown count
	Roster    Summary // of the ids that a named latch expects
	Named     bool
	TTL       time.Duration
	Deadline  clock.NodeTime // or zero
	Outcome   Outcome        // of this round; a full set means Opened without saying so here
	Past      History
	Reason    string // why the round numbered ReasonOf was aborted
	ReasonOf  uint64
}

// Exists reports whether h describes a latch.
func (h *Header) Exists() bool { return h.Round.Life != 0 }

// RosterTag names the set of ids that h expects.
func (h *Header) RosterTag() Tag {
	if h.Roster.Size == 0 {
		return "-"
	}
	return h.Roster.Tag()
}

// KeepAlive is how often a handle renews a latch. Nodes keep it for that much
// longer than its TTL, so that the TTL counts from the handle's end.
func (h *Header) KeepAlive() time.Duration { return min(h.TTL/4, time.Hour) }

// encode starts with the four fields that the script reads, and ends with a
// checksum, since a header that is misread could open a latch.
func (h *Header) encode() string {
	if !h.Exists() {
		return ""
	}
	capacity := h.Count
	if h.Outcome != Running {
		capacity = 0
	}
	text := append(h.Round.appendTag(make([]byte, 0, 128)), ' ')
	number := func(n uint64) { text = append(strconv.AppendUint(text, n, 10), ' ') }
	number(uint64(capacity))
	number(uint64(h.TTL.Milliseconds() + h.KeepAlive().Milliseconds() + 1))
	text = append(append(text, h.RosterTag()...), ' ')
	for _, n := range [...]uint64{h.First, h.Maker, uint64(h.Count), uint64(h.TTL), uint64(h.Deadline), uint64(h.Outcome), h.ReasonOf} {
		number(n)
	}
	for _, field := range [...]string{digit(h.OpenEnded), digit(h.Named), string(h.Past), h.Reason} {
		text = append(append(text, field...), ' ')
	}
	return string(appendHex(text, uint64(crc32.ChecksumIEEE(text)), 8))
}

func (s *scanner) header() (h Header) {
	if s.rest == "" {
		return h
	}
	all := s.rest
	h.Round = s.round(' ')
	s.until(' ')
	s.until(' ')
	if roster := (scanner{rest: s.until(' ') + " "}); roster.rest != "- " {
		h.Roster = Summary{Size: int(roster.number('-')), Digest: uint64(roster.number(' '))}
		s.check(!roster.bad)
	}
	h.First, h.Maker, h.Count = uint64(s.number(' ')), s.unsigned(s.until(' '), 10), int(s.number(' '))
	h.TTL, h.Deadline, h.Outcome = time.Duration(s.number(' ')), clock.NodeTime(s.number(' ')), Outcome(s.number(' '))
	h.ReasonOf, h.OpenEnded, h.Named = uint64(s.number(' ')), s.number(' ') == 1, s.number(' ') == 1
	h.Past, h.Reason = History(s.until(' ')), s.take(len(s.rest)-9)
	s.take(1)
	if sum := s.unsigned(s.take(8), 16); !s.bad {
		s.check(h.Exists() && sum == uint64(crc32.ChecksumIEEE([]byte(all[:len(all)-8]))))
	}
	return h
}

func (s *scanner) round(separator byte) Round {
	return Round{s.unsigned(s.until('.'), 16), uint64(s.number(separator))}
}

// maxRuns is the present run of equal outcomes and 256 changes before it.
const maxRuns = 257

// A History holds the outcomes of earlier rounds as runs, newest first: "o12a1"
// is twelve that opened, after one that was aborted.
type History string

// With returns the history that has one more round.
func (h History) With(newest Outcome) History {
	outcome, length, rest := h.cut()
	if outcome != newest {
		length, rest = 0, h
	}
	end := rest
	for range maxRuns - 1 {
		if _, _, end = end.cut(); end == "" {
			break
		}
	}
	return History(string(rune(newest))+strconv.FormatUint(length+1, 10)) + rest[:len(rest)-len(end)]
}

// Ago returns the outcome of the round that came n before the current one.
func (h History) Ago(n uint64) Outcome {
	for h != "" {
		outcome, length, rest := h.cut()
		if n <= length {
			return outcome
		}
		n, h = n-length, rest
	}
	return Expired
}

func (h History) cut() (outcome Outcome, length uint64, rest History) {
	if h == "" {
		return Running, 0, ""
	}
	rest = History(strings.TrimLeft(string(h[1:]), "0123456789"))
	length, _ = strconv.ParseUint(string(h[1:len(h)-len(rest)]), 10, 64)
	return Outcome(h[0]), length, rest
}
