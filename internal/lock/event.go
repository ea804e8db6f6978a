package lock

import (
	"errors"
	"fmt"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
)

// ErrBusy and ErrLost are those of package rwlock.
var (
	ErrBusy = errors.New("busy")
	ErrLost = errors.New("lease lost")
)

// The ways to lose a lease.
var (
	ErrNotRenewed  = fmt.Errorf("%w: a majority did not renew it in time", ErrLost)
	errHeldTooLong = fmt.Errorf("%w: it was held for as long as WithMaxHold allows", ErrLost)
	errRevoked     = fmt.Errorf("%w: it was revoked", ErrLost)
	errGroupClosed = fmt.Errorf("%w: its group was %w", ErrLost, errs.ErrClosed)
)

// A Caller is whom a request's events are for. Only Table.NotifyCallers calls it.
type Caller interface {
	Notify(event Event, now clock.Time)
}

// An Event is something that a caller must be told.
type Event struct {
	Kind     EventKind
	Validity Validity // of the lease, as it stood then
	Err      error

	caller Caller
}

// An EventKind says what has happened to a request.
type EventKind uint8

// The kinds of events.
const (
	Acquired    EventKind = iota // it holds the lock
	Refused                      // it never will, because of Err
	Renewed                      // its Validity has changed
	Lost                         // its lease has ended, because of Err
	ModeChanged                  // its upgrade or downgrade is over, with Err
	Released                     // its entry is kept for others, or a majority has dropped it, unless Err
)

// A Validity says how long a lease lasts.
type Validity struct {
	End   clock.Time // unless it is renewed
	Limit clock.Time // however often it is renewed
}

// ExpiryCause says why a lease has ended once End has passed.
func (v Validity) ExpiryCause() error {
	if v.End == v.Limit {
		return errHeldTooLong
	}
	return ErrNotRenewed
}

func (t *Table) emit(r *Request, kind EventKind, err error) {
	t.events = append(t.events, Event{Kind: kind, Validity: r.validity, Err: err, caller: r.Caller})
}

// emitAll tells all the requests that an entry serves.
func (t *Table) emitAll(e *entry, kind EventKind, err error) {
	for _, r := range e.requests {
		t.emit(r, kind, err)
	}
}

// NotifyCallers hands out the events so far, and those that the callers cause in turn.
func (t *Table) NotifyCallers(now clock.Time) {
	for i := 0; i < len(t.events); i++ {
		t.events[i].caller.Notify(t.events[i], now)
	}
	clear(t.events)
	t.events = t.events[:0]
}
