package record

import (
	"hash/crc32"
	"math"
	"strconv"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// A Round names one use of a latch.
type Round struct {
	Generation uint64 // random and not zero; lasts from the latch's creation until its expiry
	Number     uint64
}

const generationSize = 16

// Next returns the round that follows r.
func (r Round) Next() Round { return Round{Generation: r.Generation, Number: r.Number + 1} }

// Tag names the set of r's arrivals.
func (r Round) Tag() Tag { return Tag(r.appendTag(make([]byte, 0, 24))) }

func (r Round) appendTag(text []byte) []byte {
	text = script.AppendHex(text, r.Generation, generationSize)
	text = append(text, '.')
	return strconv.AppendUint(text, r.Number, 10)
}

// scanRound also takes the space that follows.
func scanRound(s *script.Scanner) (r Round) {
	r.Generation = s.Unsigned(s.Until('.'), 16)
	r.Number = uint64(s.Number(' '))
	return r
}

// UnknownCount is the count of a round that has not been told one yet.
const UnknownCount = math.MaxInt32

// A Header is the part of a latch that only a ballot can change. The zero
// Header means that there is no latch.
type Header struct {
	Round      Round
	FirstRound uint64 // the number of the round in which the latch was last created
	Creator    uint64 // random; tells the call that created it
	Count      int
	OpenEnded  bool    // each round starts with an UnknownCount
	Expected   Summary // of the ids that a named latch waits for
	Named      bool
	TTL        time.Duration
	Deadline   clock.NodeTime // or zero
	Outcome    Outcome        // of this round; having all arrivals means Opened without saying so here
	Past       History
	Reason     string // why the round numbered ReasonOf was aborted
	ReasonOf   uint64
	Result     Result // of the last round that was resolved
}

// A Result is the value with which a round was opened. The zero Result means that there is none.
type Result struct {
	Exists bool
	Of     uint64 // the round's number
	Value  string
	Until  clock.NodeTime // when the latch is to be deleted, or zero
}

// resultPrefix starts a header's result, if it has one. No History starts so.
const resultPrefix = "="

// Exists reports whether h describes a latch.
func (h *Header) Exists() bool { return h.Round.Generation != 0 }

// ExpectedTag names the set of ids that h expects.
func (h *Header) ExpectedTag() Tag {
	if h.Expected.Size == 0 {
		return noTag
	}
	return h.Expected.Tag()
}

// KeepAlive is how often a handle renews a latch. Nodes keep it for that much
// longer than its TTL, so that the TTL counts from the handle's end.
func (h *Header) KeepAlive() time.Duration { return min(h.TTL/4, longestKeepAlive) }

const longestKeepAlive = time.Hour

// checksumSize is that of a header's last field. A header that is misread could open a latch.
const checksumSize = 8

func (h *Header) encode() string {
	if !h.Exists() {
		return ""
	}
	text := make([]byte, 0, 128)
	field := func(value string) { text = append(append(text, value...), ' ') }
	number := func(n uint64) { text = append(strconv.AppendUint(text, n, 10), ' ') }

	// The script reads only these four.
	field(string(h.Round.Tag()))
	number(uint64(h.capacity()))
	number(uint64(h.TTL.Milliseconds() + h.KeepAlive().Milliseconds() + 1))
	field(string(h.ExpectedTag()))

	number(h.FirstRound)
	number(h.Creator)
	number(uint64(h.Count))
	number(uint64(h.TTL))
	number(uint64(h.Deadline))
	number(uint64(h.Outcome))
	number(h.ReasonOf)
	field(script.Flag(h.OpenEnded))
	field(script.Flag(h.Named))
	if h.Result.Exists {
		text = append(text, resultPrefix...)
		number(h.Result.Of)
		number(uint64(h.Result.Until))
		number(uint64(len(h.Result.Value)))
		text = append(text, h.Result.Value...)
	}
	field(string(h.Past))
	field(h.Reason)
	return string(script.AppendHex(text, uint64(crc32.ChecksumIEEE(text)), checksumSize))
}

// capacity is how many arrivals a node takes.
func (h *Header) capacity() int {
	if h.Outcome != Running {
		return 0
	}
	return h.Count
}

// scanHeader takes all the rest.
func scanHeader(s *script.Scanner) (h Header) {
	whole := s.Rest
	if whole == "" {
		return h
	}
	h.Round = scanRound(s)
	s.Until(' ') // the capacity
	s.Until(' ') // the time for which nodes keep it
	if !s.Skip(string(noTag) + " ") {
		h.Expected.Size = int(s.Number('-'))
		h.Expected.Digest = uint64(s.Number(' '))
	}

	h.FirstRound = uint64(s.Number(' '))
	h.Creator = s.Unsigned(s.Until(' '), 10)
	h.Count = int(s.Number(' '))
	h.TTL = time.Duration(s.Number(' '))
	h.Deadline = clock.NodeTime(s.Number(' '))
	h.Outcome = Outcome(s.Number(' '))
	h.ReasonOf = uint64(s.Number(' '))
	h.OpenEnded = s.Flag(' ')
	h.Named = s.Flag(' ')
	if s.Skip(resultPrefix) {
		h.Result.Exists = true
		h.Result.Of = uint64(s.Number(' '))
		h.Result.Until = clock.NodeTime(s.Number(' '))
		h.Result.Value = scanSized(s)
	}
	h.Past = History(s.Until(' '))
	h.Reason = s.Take(len(s.Rest) - len(" ") - checksumSize)
	s.Take(len(" "))

	checksum := s.Unsigned(s.Take(checksumSize), 16)
	if !s.Bad {
		s.Check(h.Exists())
		s.Check(checksum == uint64(crc32.ChecksumIEEE([]byte(whole[:len(whole)-checksumSize]))))
	}
	return h
}
