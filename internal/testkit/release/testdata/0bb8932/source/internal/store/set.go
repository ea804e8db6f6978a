package store

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
)

// PageSize is the most members that one request may carry.
const PageSize = 500

const (
	hashWidth   = 15
	hashModulus = 1e15 // the sum of two hashes is still exact in Lua
)

// A Member is an arrival as it is stored: a letter for its kind, its id, and a
// hash of both, which the script adds to the set's digest.
type Member = string

// Named returns the member for an id that the user chose.
func Named(id string) Member { return seal(append(make([]byte, 0, 64), "a"+id...)) }

// Bundle returns the member that stands for so many count-downs of one group.
// They are stored together or not at all, and at the cost of one.
func Bundle(countDowns int, group GroupID, serial uint64) Member {
	text := append(strconv.AppendInt(append(make([]byte, 0, 64), 'c'), int64(countDowns), 10), '.')
	return seal(strconv.AppendUint(appendHex(text, uint64(group), groupWidth), serial, 36))
}

func seal(text []byte) Member {
	sum := sha256.Sum256(text)
	return Member(appendDecimal(text, binary.BigEndian.Uint64(sum[:])%hashModulus, hashWidth))
}

// ID returns the id from which Named made m, if it did.
func ID(m Member) (id string, named bool) { return m[1 : len(m)-hashWidth], m[0] == 'a' }

func sound(m Member) bool {
	return len(m) > hashWidth+1 && seal(append(make([]byte, 0, 64), m[:len(m)-hashWidth]...)) == m
}

// A Summary stands for a set: two sets with one summary are taken to be equal.
type Summary struct {
	Size   int // in members
	Extra  int // the count-downs of its bundles, beyond the first of each
	Digest uint64
}

// Arrivals returns for how many arrivals the set stands.
func (s Summary) Arrivals() int { return s.Size + s.Extra }

// With returns the summary of the set that also has m.
func (s Summary) With(m Member) Summary {
	hash, _ := strconv.ParseUint(m[len(m)-hashWidth:], 10, 64)
	if text := (scanner{rest: m}); text.skip("c") {
		s.Extra += int(text.number('.')) - 1
	}
	return Summary{s.Size + 1, s.Extra, (s.Digest + hash) % hashModulus}
}

// Tag names a roster by its content.
func (s Summary) Tag() Tag { return Tag(strconv.Itoa(s.Size) + "-" + strconv.FormatUint(s.Digest, 10)) }

// A Tag names one of a record's sets.
type Tag string

// A Set is what one node had under a tag at one moment. Members are only ever
// appended, so while Birth stays the same, so do the first Size of them.
type Set struct {
	Tag   Tag
	Birth string // empty if the node has no such set
	Summary
}

// A Slice is some members of a set.
type Slice struct {
	Birth   string
	Members []Member
}

// Fetch returns the members of rank from up to, but without, rank to.
func Fetch(name string, tag Tag, from, to int) Op[Slice] {
	args := []string{Latches.Field(name), string(tag), strconv.Itoa(from), strconv.Itoa(to - 1)}
	return Op[Slice]{Call{"fetch", args, recordWeight + to - from}, func(birth string, members []string) (Slice, error) {
		for _, m := range members {
			if !sound(m) {
				return Slice{}, ErrDamagedSet
			}
		}
		return Slice{birth, members}, nil
	}}
}

// Offer returns those of members that are not in set. If fill is set, the node
// also adds them.
func Offer(name string, set Set, members []Member, fill bool) Op[Slice] {
	call := withMembers("offer", members, Latches.Field(name), string(set.Tag), strconv.Itoa(set.Size), digit(fill))
	return Op[Slice]{call, func(birth string, flags []string) (Slice, error) {
		if len(flags) != 1 || len(flags[0]) != len(members) {
			return Slice{}, damaged("the script's reply")
		}
		lacking := Slice{Birth: birth}
		for i, m := range members {
			if flags[0][i] != '0' {
				lacking.Members = append(lacking.Members, m)
			}
		}
		return lacking, nil
	}}
}

func withMembers(name string, members []Member, args ...string) Call {
	bytes := 0
	for _, m := range members {
		bytes += len(m)
	}
	all := append(append(make([]string, 0, len(args)+len(members)), args...), members...)
	return Call{name, all, recordWeight + len(members) + bytes/256}
}

// ErrDamagedSet explains a set whose members are not what its summary says.
var ErrDamagedSet = damaged("the latch's set of ids")
