package queue

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// The most that a Batch may hold.
const (
	MaxCommands   = 640
	MaxHeartbeats = 100
)

// A Kind is what a command does to an entry.
type Kind byte

// The kinds of commands. All but Drop also move the entry into the command's session.
const (
	Join    Kind = 'J' // as Wait, for an entry that the node certainly lacks, and so need not look for
	Wait    Kind = 'W' // add the entry, or give up its grant
	Hold    Kind = 'H' // add or mark it as a holder, keeping its grant; never raises a granted mode
	Upgrade Kind = 'U' // as Hold, and make it a writer if no other entry is granted
	Drop    Kind = 'D' // delete it
)

// A Command is one change to a lock's queue.
type Command struct {
	Kind    Kind
	Mode    Mode
	Lingers bool   // the entry may be kept while nobody uses it
	Last    bool   // of the commands for its lock
	Session Serial // which has a Heartbeat in the same batch, except that a Drop's may have ended
	Key     *Key
}

// A HeartbeatKind is what a heartbeat does to a session.
type HeartbeatKind byte

// The kinds of heartbeats.
const (
	Open  HeartbeatKind = 'O' // start it, or renew it if it has started
	Renew HeartbeatKind = 'R' // renew it, unless it has expired
	Close HeartbeatKind = 'C' // end it, and with it all its entries
)

// A Heartbeat is a batch's word about one session.
type Heartbeat struct {
	Kind    HeartbeatKind
	Session Serial
	TTL     time.Duration
	Pages   int64 // of the session's inbox, that the group has taken so far
}

// A Batch holds at most one command per entry. Each lock's commands stand together,
// in the order of Fields. It may be reused once its call has been answered.
type Batch struct {
	Group      script.GroupID
	SentAt     clock.Time // nodes repeat it in their notifications
	Heartbeats []Heartbeat
	Fields     []string
	Commands   []Command

	text  []byte
	args  []string
	reply Reply
}

// A heartbeat is
//
//	<kind><ttl in milliseconds><pages>
//
// Commands that differ only in their keys share a header. Such a run is
//
//	<kind><mode><lingers><lastFlag or notLastFlag><session><count><key>...
const (
	ttlSize       = 8
	pagesSize     = 12
	heartbeatSize = 1 + ttlSize + pagesSize

	lastFlag      = '.'
	notLastFlag   = ','
	countSize     = 3
	runHeaderSize = 4 + serialSize + countSize

	sessionFieldSize = len(sessionPrefix) + script.GroupIDSize + serialSize
)

// Call returns the call that runs the batch. Its arguments are sent at, the heartbeats, the
// commands, and then the fields to read: that of the first review, the sessions' and the locks'.
func (b *Batch) Call() script.Call {
	b.text = script.AppendHex(b.text[:0], uint64(b.SentAt), sentAtSize)
	for _, h := range b.Heartbeats {
		b.text = append(b.text, byte(h.Kind))
		b.text = script.AppendDecimal(b.text, uint64(h.TTL.Milliseconds()), ttlSize)
		b.text = script.AppendDecimal(b.text, uint64(h.Pages), pagesSize)
	}
	commandsAt := len(b.text)
	for rest := b.Commands; len(rest) > 0; {
		length := runLength(rest)
		b.text = appendRun(b.text, rest[:length])
		rest = rest[length:]
	}
	sessionsAt := len(b.text)
	for _, h := range b.Heartbeats {
		b.text = append(b.text, sessionPrefix...)
		b.text = script.AppendHex(b.text, uint64(b.Group), script.GroupIDSize)
		b.text = script.AppendHex(b.text, uint64(h.Session), serialSize)
	}

	text := string(b.text)
	b.args = append(b.args[:0], text[:sentAtSize], text[sentAtSize:commandsAt], text[commandsAt:sessionsAt])
	b.args = append(b.args, string(duePrefix))
	for at := sessionsAt; at < len(text); at += sessionFieldSize {
		b.args = append(b.args, text[at:at+sessionFieldSize])
	}
	b.args = append(b.args, b.Fields...)
	module := "lock.commands"
	if b.isSingle() {
		module = "lock.single"
	}
	return script.Call{Module: module, Function: "apply", Args: b.args, SharedKey: IndexKey}
}

// isSingle reports whether the batch is one for lua/single.lua.
func (b *Batch) isSingle() bool {
	if len(b.Heartbeats) != 1 || len(b.Fields) > 1 {
		return false
	}
	rest := b.Commands
	if len(rest) > 0 && rest[0].Kind == Join && b.Heartbeats[0].Kind != Close {
		rest = rest[1:]
	}
	return len(rest) == 0 || (len(rest) == 1 && rest[0].Kind == Drop)
}

// runLength returns how many commands, from the first on, differ only in their keys.
func runLength(commands []Command) int {
	for i, command := range commands {
		command.Key = commands[0].Key
		if command != commands[0] {
			return i
		}
	}
	return len(commands)
}

func appendRun(text []byte, run []Command) []byte {
	first := run[0]
	use := byte(inUse)
	if first.Lingers {
		use = lingers
	}
	flag := byte(notLastFlag)
	if first.Last {
		flag = lastFlag
	}
	text = append(text, byte(first.Kind), byte(first.Mode), use, flag)
	text = script.AppendHex(text, uint64(first.Session), serialSize)
	text = script.AppendDecimal(text, uint64(len(run)), countSize)
	for _, command := range run {
		text = append(text, command.Key[:]...)
	}
	return text
}
