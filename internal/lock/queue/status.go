package queue

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// A Status is what a node says about an entry. The zero Status follows a Drop.
type Status struct {
	Revoked bool // the node takes no command for it but a Drop
	Damaged bool // the queue cannot be read

	// A granted entry has these.
	Granted        Mode
	Wanted         bool // somebody waits behind it
	Contested      bool // and is older, while the entry is only a waiter's
	UpgradePending bool // what is in the way of its upgrade may only linger

	// One that is not granted may have these.
	Alarm   time.Duration // until what is in the way could die, which only a batch would notice
	Blocker string        // the first conflicting entry ahead, unless that may only linger
}

// ErrDamaged explains a Status that is Damaged.
var ErrDamaged = script.Damaged("the lock's queue")

// A status is one of these, where brackets enclose what is optional.
//
//	<mode>[wanted or contested][upgradePending]
//	statusWaiting[alarm<milliseconds>,][blocker<its group and serial>]
//	statusNone, statusRevoked or statusDamaged
const (
	statusNone    = '-'
	statusWaiting = 'q'
	statusRevoked = 'x'
	statusDamaged = 'd'

	upgradePending = 'U'
	alarm          = 'A'
	blocker        = 'B'
)

func scanStatus(s *script.Scanner) (status Status) {
	code := s.Byte()
	switch code {
	case byte(Read), byte(Write):
		status.Granted = Mode(code)
		status.Contested = s.Skip(string(contested))
		status.Wanted = status.Contested || s.Skip(string(wanted))
		status.UpgradePending = s.Skip(string(upgradePending))
	case statusWaiting:
		if s.Skip(string(alarm)) {
			status.Alarm = time.Duration(min(s.Number(','), MaxTTL.Milliseconds())) * time.Millisecond
		}
		if s.Skip(string(blocker)) {
			status.Blocker = s.Take(script.GroupIDSize + serialSize)
		}
	case statusRevoked:
		status.Revoked = true
	case statusDamaged:
		status.Damaged = true
	default:
		s.Check(code == statusNone)
	}
	return status
}

// A Notification is a Status that an entry has come to other than by its own command.
type Notification struct {
	Serial Serial
	SentAt clock.Time // of the last command that the node ran for the entry
	Status
}

// scanPage reads a page of an inbox, in which each notification is <status>:<serial><sent at>.
func scanPage(s *script.Scanner) (page []Notification) {
	for s.More() {
		n := Notification{Status: scanStatus(s)}
		s.Check(s.Skip(":"))
		n.Serial = Serial(s.Unsigned(s.Take(serialSize), 16))
		n.SentAt = clock.Time(s.Unsigned(s.Take(sentAtSize), 16))
		page = append(page, n)
	}
	return page
}

// channel is followed by a group's id.
const channel = "group:"

// Channel returns the name of the channel on which nodes push a group's notifications.
func Channel(group script.GroupID) string { return channel + group.String() }

// A Push is a page of a session's inbox, as a node publishes it.
type Push struct {
	Session Serial
	Number  int64 // from 1
	Page    []Notification
}

// ParsePush decodes <session><number>,<page>. It reports whether that is from the script.
func ParsePush(text string) (push Push, ok bool) {
	s := script.Scanner{Rest: text}
	push.Session = Serial(s.Unsigned(s.Take(serialSize), 16))
	push.Number = s.Number(',')
	push.Page = scanPage(&s)
	return push, !s.Bad
}
