package store

import (
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
)

// MaxOrders is the most orders that a LockBatch may hold.
const MaxOrders = 960

// MaxTerm is the longest lease that an order can express.
const MaxTerm = 24 * time.Hour

// The widths of the fields of entries and orders.
const (
	ticketWidth = 16
	groupWidth  = 16
	serialWidth = 12
	stampWidth  = 16
	termWidth   = 8
	countWidth  = 3
)

// A Verb is what an order does to an entry.
type Verb byte

// The verbs.
const (
	Wait    Verb = 'W' // add or refresh the entry, and give up its grant
	Hold    Verb = 'H' // add or renew it as a holder, keeping its grant; never raises a granted mode
	Upgrade Verb = 'U' // as Hold, and make it a writer if no other entry is granted
	Drop    Verb = 'D' // delete it
)

// A Mode says whether an entry shares the lock.
type Mode byte

// The modes.
const (
	Read  Mode = 'r'
	Write Mode = 'w'
)

// A Key names an entry, and sorts it by its ticket.
type Key [ticketWidth + groupWidth + serialWidth]byte

// A Serial tells a group's entries apart.
type Serial uint64

// Next returns the serial after s. It wraps around within the stored width.
func (s Serial) Next() Serial { return (s + 1) % (1 << (4 * serialWidth)) }

// NewKey returns the key of an entry that was asked for at ticket.
func NewKey(ticket clock.NodeTime, group GroupID, serial Serial) (key Key) {
	appendHex(appendHex(appendDecimal(key[:0], uint64(ticket), ticketWidth), uint64(group), groupWidth), uint64(serial), serialWidth)
	return key
}

// An Order is one operation on a lock's queue.
type Order struct {
	Verb Verb
	Mode Mode
	Last bool // of the orders for its lock
	Term time.Duration
	Key  *Key
}

// A Status is what a node says about an entry. The zero Status follows a Drop.
type Status struct {
	Granted   Mode          // zero unless the entry is granted
	Contested bool          // an older request waits behind the grant
	Revoked   bool          // the node will not renew it
	Damaged   bool          // the queue cannot be read
	Expiry    time.Duration // if not granted: until the first entry expires, or for a newcomer perhaps the writer's
	Blocker   string        // if not granted: the first conflicting entry ahead, if any
}

// ErrDamagedQueue explains a Status that is Damaged.
var ErrDamagedQueue = damaged("the lock's queue")

// A LockBatch holds at most one order per entry. Each lock's orders stand
// together, in the order of Fields.
type LockBatch struct {
	Stamp    clock.Time // when the sender asked; nodes repeat it in their pushes
	Fields   []string
	Orders   []Order
	Statuses []Status // one per order, once the batch has run
}

// appendOrders writes once what neighbours have in common, which spares the script
// most of its parsing.
func (b *LockBatch) appendOrders(text []byte) []byte {
	for rest := b.Orders; len(rest) > 0; {
		first, n := rest[0], 1
		for n < len(rest) && rest[n].Verb == first.Verb && rest[n].Mode == first.Mode && rest[n].Last == first.Last && rest[n].Term == first.Term {
			n++
		}
		mark := byte(',')
		if first.Last {
			mark = '.'
		}
		text = append(text, byte(first.Verb), byte(first.Mode), mark)
		text = appendDecimal(appendDecimal(text, uint64(first.Term.Milliseconds()), termWidth), uint64(n), countWidth)
		for _, o := range rest[:n] {
			text = append(text, o.Key[:]...)
		}
		rest = rest[n:]
	}
	return text
}

func (b *LockBatch) decodeStatuses(text string) error {
	s := scanner{rest: text}
	b.Statuses = b.Statuses[:0]
	for range b.Orders {
		b.Statuses = append(b.Statuses, s.status())
	}
	s.check(s.rest == "")
	return s.err("the script's reply")
}

func (s *scanner) status() Status {
	switch code := s.byte(); code {
	case 'r', 'w':
		return Status{Granted: Mode(code)}
	case 'R', 'W':
		return Status{Granted: Mode(code - 'A' + 'a'), Contested: true}
	case 'q', 'b':
		status := Status{Expiry: time.Duration(min(s.number(','), MaxTerm.Milliseconds())) * time.Millisecond}
		if code == 'b' {
			status.Blocker = s.take(groupWidth + serialWidth)
		}
		return status
	case 'x':
		return Status{Revoked: true}
	case '!':
		return Status{Damaged: true}
	default:
		s.check(code == '-')
		return Status{}
	}
}

// A Notice is a Status that a node pushes.
type Notice struct {
	Serial Serial
	Stamp  clock.Time // of the last order that the node ran for the entry
	Status
}

// ParseNotices decodes a message from a group's channel. It returns nothing for
// a message that is not from the script.
func ParseNotices(message string) (notices []Notice) {
	s := scanner{rest: message}
	for s.more() {
		status := s.status()
		s.check(status.Granted != 0 || status.Revoked)
		serial := Serial(s.unsigned(s.take(serialWidth), 16))
		s.check(s.skip(":"))
		notices = append(notices, Notice{serial, clock.Time(s.unsigned(s.take(stampWidth), 16)), status})
	}
	if s.bad {
		return nil
	}
	return notices
}

// An Entry is one member of a lock's queue, as Inspect shows it.
type Entry struct {
	Key              string
	Ticket           clock.NodeTime
	Identity         string
	Mode             Mode
	Granted, Revoked bool
}

// Inspect returns a lock's live entries.
func Inspect(name string) Op[[]Entry] {
	return Op[[]Entry]{Call{"inspect", []string{Locks.Field(name)}, 10}, decodeEntries}
}

func decodeEntries(text string, groups []string) (entries []Entry, _ error) {
	s := scanner{rest: text}
	identities := map[string]string{}
	for _, group := range groups {
		id := group[:min(groupWidth, len(group))]
		identities[id] = group[len(id):]
	}
	for s.more() {
		state, mode, key := s.byte(), Mode(s.byte()), s.until(':')
		s.until(';')
		if s.check(len(key) == len(Key{})); s.bad {
			break
		}
		entries = append(entries, Entry{
			Key: key, Ticket: clock.NodeTime(s.unsigned(key[:ticketWidth], 10)), Mode: mode,
			Identity: identities[key[ticketWidth:][:groupWidth]],
			Granted:  strings.IndexByte("gchx", state) >= 0, Revoked: state == 'x',
		})
	}
	return entries, s.err("the lock's queue")
}

// Revoke tells the granted entries among keys, at most PageSize, to let go, and
// stops renewing them.
func Revoke(name string, keys []string) Op[None] {
	return Op[None]{Call{"revoke", append([]string{Locks.Field(name)}, keys...), 10 + len(keys)}, decodeNone}
}

// Token raises the node's token counter to least. It returns the counter or the
// node's time, whichever is higher.
func Token(least uint64) Op[uint64] {
	return Op[uint64]{Call{"token", []string{strconv.FormatUint(least, 10)}, 2}, func(text string, _ []string) (uint64, error) {
		var s scanner
		token := s.unsigned(text, 10)
		s.check(token < 1<<53-1) // beyond that, Lua could not tell it from the next
		return token, s.err("the token counter")
	}}
}
