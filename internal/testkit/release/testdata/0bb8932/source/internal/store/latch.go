package store

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
)

// recordWeight is the cost of loading, storing and showing one record.
const recordWeight = 6

const ballotHalf = 16

// MaxNonce is the bound below which a Ballot's Nonce must stay.
const MaxNonce = 1e16

// A Ballot names one attempt to change a header.
type Ballot struct {
	Number uint64
	Nonce  uint64 // random and not zero, except in a node's floor
}

// Compare orders ballots.
func (b Ballot) Compare(other Ballot) int {
	return cmp.Or(cmp.Compare(b.Number, other.Number), cmp.Compare(b.Nonce, other.Nonce))
}

func (b Ballot) encode() string {
	return string(appendDecimal(appendDecimal(make([]byte, 0, 2*ballotHalf), b.Number, ballotHalf), b.Nonce, ballotHalf))
}

func (s *scanner) ballot() Ballot {
	b := Ballot{s.unsigned(s.take(ballotHalf), 10), s.unsigned(s.take(ballotHalf), 10)}
	s.check(b.Number < 1e15 && s.byte() == ' ') // one near the end of its digits could never be outbid
	return b
}

// A Record is what one node knows about one latch.
type Record struct {
	Promised Ballot // lower ballots are refused
	Accepted Ballot // the ballot that wrote Header
	Header
	Sets      []Set
	Lapsed    bool     // its TTL has run out on this node, or there is no latch
	Refused   bool     // in the reply to Accept: the node did not
	Strangers []Member // in the reply to Arrive: those not on the roster
}

// Set returns the record's set of the given tag, which may be empty.
func (r *Record) Set(tag Tag) Set {
	for _, set := range r.Sets {
		if set.Tag == tag {
			return set
		}
	}
	return Set{Tag: tag}
}

func decodeRecord(text string, strangers []string) (*Record, error) {
	s := scanner{rest: text}
	r := &Record{Refused: s.skip("R"), Lapsed: s.skip("L"), Strangers: strangers}
	s.number(' ')
	r.Promised, r.Accepted = s.ballot(), s.ballot()
	sets := scanner{rest: s.until('|')}
	for sets.more() {
		set := Set{Tag(sets.until(',')), sets.until(','), Summary{Size: int(sets.number('+')), Extra: int(sets.number('='))}}
		sets.check(int(sets.number(',')) == set.Arrivals())
		set.Digest = uint64(sets.number(';'))
		r.Sets = append(r.Sets, set)
	}
	r.Header = s.header()
	r.Lapsed = r.Lapsed || !r.Exists()
	s.check(!sets.bad)
	return r, s.err("the latch's record")
}

func recordOp(name string, args ...string) Op[*Record] {
	return Op[*Record]{Call{name, args, recordWeight}, decodeRecord}
}

// Peek returns the record, and changes nothing.
func Peek(name string) Op[*Record] { return recordOp("peek", Latches.Field(name)) }

// Look returns the record, and renews it unless it has lapsed. If bid is not
// zero, a node that has no latch and no ballot under way also promises it.
func Look(name string, bid Ballot) Op[*Record] {
	if bid == (Ballot{}) {
		return recordOp("look", Latches.Field(name), "")
	}
	return recordOp("look", Latches.Field(name), bid.encode())
}

// Promise makes the node refuse ballots below b.
func Promise(name string, b Ballot) Op[*Record] {
	return recordOp("promise", Latches.Field(name), b.encode())
}

// Arrive renews the record unless it has lapsed. It also adds members, if the
// record is settled in h's round and while its set is not full.
func Arrive(name string, h *Header, members []Member) Op[*Record] {
	return Op[*Record]{withMembers("arrive", members, Latches.Field(name), string(h.Round.Tag()), string(h.RosterTag())), decodeRecord}
}

// Accept stores and renews h, unless the node has promised more than b, lacks
// h's roster, or lacks the arrivals. It has those if its own have that summary,
// or if the sender has filled them and names their birth.
func Accept(name string, b Ballot, h *Header, arrivals Set) Op[*Record] {
	return recordOp("accept", Latches.Field(name), b.encode(), h.encode(),
		strconv.Itoa(arrivals.Size), strconv.FormatUint(arrivals.Digest, 10), arrivals.Birth)
}

// Forget drops the record if b is still its promise, and raises the floor above b.
func Forget(name string, b Ballot) Op[None] {
	return Op[None]{Call{"forget", []string{Latches.Field(name), b.encode(), Ballot{Number: b.Number + 1}.encode()}, recordWeight}, decodeNone}
}

// Floor raises the promise that stands for all names without a record, and returns it.
func Floor(least Ballot) Op[Ballot] {
	return Op[Ballot]{Call{"floor", []string{least.encode()}, 1}, func(text string, _ []string) (Ballot, error) {
		s := scanner{rest: text + " "}
		floor := s.ballot()
		return floor, s.err("the floor")
	}}
}

// Changed says which latches have changed.
type Changed struct {
	Names []string
	Many  bool // too many to list
}

// Changes lists up to limit latches that have changed at since or later.
func Changes(since clock.NodeTime, limit int) Op[Changed] {
	args := []string{strconv.FormatInt(int64(since), 10), strconv.Itoa(limit)}
	return Op[Changed]{Call{"changes", args, 2 + limit/10}, func(text string, fields []string) (Changed, error) {
		changed := Changed{Many: text != ""}
		for _, field := range fields {
			changed.Names = append(changed.Names, strings.TrimPrefix(field, string(Latches)))
		}
		return changed, nil
	}}
}

// An Announcement is a node's push about a latch whose header has changed or
// whose set has filled.
type Announcement struct {
	Name     string
	Accepted Ballot
	Full     Round // set if the node is trusted, settled on Accepted, and full in this round
}

// ParseAnnouncements decodes a message from the latch channel. It returns
// nothing for a message that is not from the script.
func ParseAnnouncements(message string) (all []Announcement) {
	s := scanner{rest: message}
	for s.more() {
		var a Announcement
		if !s.skip("- ") {
			a.Full = s.round(' ')
		}
		a.Accepted = s.ballot()
		a.Name = s.take(int(s.number(' ')))
		all = append(all, a)
	}
	if s.bad {
		return nil
	}
	return all
}
