// Package queue is what a node stores and does for the lock: one queue of entries for
// each name, and the sessions that keep them alive. The Lua is in lua/, and the calls that
// run it are here.
package queue

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// The prefixes of the lock's fields in the hash.
const (
	// Prefix is that of the fields that hold queues.
	Prefix        script.Prefix = "q:"
	sessionPrefix script.Prefix = "s:"
	pagePrefix    script.Prefix = "i:" // of a session's inbox
	valuePrefix   script.Prefix = "v:" // of what a writer has published
	duePrefix     script.Prefix = "d:" // a field by itself: the first review that is due
)

// Prefixes returns them all.
func Prefixes() []script.Prefix {
	return []script.Prefix{Prefix, sessionPrefix, pagePrefix, valuePrefix, duePrefix}
}

// IndexKey names the sorted set that has the entries of the contended locks.
const IndexKey = "queues"

// MaxTTL is the longest lease that an entry can have.
const MaxTTL = 24 * time.Hour

// An entry is stored as
//
//	<key>:<session>:<sent at><mode><lingers><state><told>
//
// The key is a ticket, a group and a serial. The session is one of that group's. Sent at is
// when the group sent the last command for the entry, by its own clock.
const (
	ticketSize = 16
	serialSize = 12
	keySize    = ticketSize + script.GroupIDSize + serialSize
	sentAtSize = 16
	entrySize  = keySize + 1 + serialSize + 1 + sentAtSize + 4
)

// The states of an entry. The index sorts by them, and has held entries among the granted.
const (
	stateGranted         = 'g' // a waiter with the node's grant
	stateHeld            = 'h' // a holder with it
	stateHolderUngranted = 'p' // a holder, by the grants of other nodes
	stateWaiting         = 'q' // a waiter without it
	// stateTombstone is not an entry, but refuses the commands of the one that has its key.
	// It has no session, and has its expiry in place of sent at.
	stateTombstone = 't'
)

// Whether an entry may be kept while nobody uses it.
const (
	lingers = 'l'
	inUse   = '-'
)

// What a granted entry has been told.
const (
	notTold   = '-'
	wanted    = 'W' // somebody waits behind it
	contested = 'C' // and is older, while the entry is only a waiter's
)

// A Mode says whether an entry shares the lock. For a Drop, it says what is to be dropped.
type Mode byte

// The modes.
const (
	Read  Mode = 'r'
	Write Mode = 'w'
	// KeepRevocation is for the Drop of a waiter who will be back. It keeps the entry's
	// tombstone, since it may come late, when its sender has become the holder.
	KeepRevocation Mode = 'k'
)

// A Key names an entry, and sorts it by its ticket.
type Key [keySize]byte

// A Serial tells a group's entries and sessions apart.
type Serial uint64

// Next returns the serial after s. It wraps around within the stored size.
func (s Serial) Next() Serial { return (s + 1) % (1 << (4 * serialSize)) }

// NewKey returns the key of an entry that was asked for at ticket.
func NewKey(ticket clock.NodeTime, group script.GroupID, serial Serial) (key Key) {
	text := script.AppendDecimal(key[:0], uint64(ticket), ticketSize)
	text = script.AppendHex(text, uint64(group), script.GroupIDSize)
	script.AppendHex(text, uint64(serial), serialSize)
	return key
}

// An Entry is one place in a queue, as Inspect shows it.
type Entry struct {
	Key      string
	Ticket   clock.NodeTime
	Identity string
	Mode     Mode
	SentAt   clock.Time     // of its last command
	Expiry   clock.NodeTime // unless its session is renewed
	Holding  bool           // it has said that it holds the lock
	Granted  bool
	Revoked  bool // this is only its tombstone, which has no mode
}

// scanEntry reads `<entry><expiry>;<identity>`.
func scanEntry(s *script.Scanner) (e Entry) {
	e.Key = s.Until(':')
	s.Until(':')
	e.SentAt = clock.Time(s.Unsigned(s.Take(sentAtSize), 16))
	e.Mode = Mode(s.Byte())
	s.Byte()
	state := s.Byte()
	s.Byte()
	e.Expiry = clock.NodeTime(s.Number(';') * 1000)
	e.Identity = s.Rest
	s.Check(len(e.Key) == keySize)
	if s.Bad {
		return e
	}
	e.Ticket = clock.NodeTime(s.Unsigned(e.Key[:ticketSize], 10))
	e.Granted = state == stateGranted || state == stateHeld
	e.Holding = state == stateHeld || state == stateHolderUngranted
	e.Revoked = state == stateTombstone
	return e
}
