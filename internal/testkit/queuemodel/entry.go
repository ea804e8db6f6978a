package queuemodel

import (
	"bytes"
	"strconv"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
)

// A key is a ticket, a group and a serial.
const (
	groupAt  = 16
	serialAt = groupAt + script.GroupIDSize
)

// SerialOf returns the serial with which a key was made.
func SerialOf(key queue.Key) queue.Serial {
	serial, _ := strconv.ParseUint(string(key[serialAt:]), 16, 64) // queue.NewKey has written it
	return queue.Serial(serial)
}

// An Entry is one place in a Queue.
type Entry struct {
	Key     queue.Key
	Session SessionID
	SentAt  clock.Time // of its last command
	Mode    queue.Mode
	Lingers bool
	Holding bool

	Granted   bool
	Wanted    bool
	Contested bool

	upgrades bool // by the present call
}

// Name returns what a status calls the entry, as a blocker.
func (e *Entry) Name() string { return string(e.Key[groupAt:]) }

// Conflicts reports whether the two cannot be granted together.
func (e *Entry) Conflicts(other *Entry) bool {
	return e != other && (e.Mode == queue.Write || other.Mode == queue.Write)
}

// IsAheadOf reports whether it is served before other.
func (e *Entry) IsAheadOf(other *Entry) bool { return byTurn(e, other) < 0 }

// Grant returns what the node says about its grant, if it has one.
func (e *Entry) Grant() queue.Status {
	if !e.Granted {
		return queue.Status{}
	}
	return queue.Status{Granted: e.Mode, Wanted: e.Wanted, Contested: e.Contested}
}

func byKey(a, b *Entry) int { return bytes.Compare(a.Key[:], b.Key[:]) }

// byTurn puts holders first.
func byTurn(a, b *Entry) int {
	switch {
	case a.Holding == b.Holding:
		return byKey(a, b)
	case a.Holding:
		return -1
	}
	return 1
}
