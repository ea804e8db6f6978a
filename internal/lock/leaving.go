package lock

import (
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/quorum"
)

type leavingState struct {
	resendUntil clock.Time // by when the entry has expired, unless a session keeps it alive
	wait        releaseWait
}

// A releaseWait is a caller's wait for a majority to drop the entry. The zero value is none.
type releaseWait struct {
	attempt
	request    *Request
	refusesTry bool // the caller is a try, which gets ErrBusy however the wait ends
}

// leave has the nodes drop an entry. The requests that it still has must have been told.
func (t *Table) leave(e *entry, wait releaseWait, now clock.Time) {
	for len(e.requests) > 0 {
		t.detach(e.requests[0])
	}
	t.setPhase(e, leaving)
	e.leaving = leavingState{resendUntil: now.Add(e.ttl), wait: wait}
	e.broadcast(now)
}

func (t *Table) advanceLeaving(e *entry, now clock.Time) {
	if e.leaving.wait.request != nil {
		t.advanceReleaseWait(e, now)
	}
	droppedByAll := quorum.Count(e.progress, func(p *progress) bool { return p.mayExist }) == 0
	switch {
	case droppedByAll && e.leaving.wait.request == nil:
		t.setPhase(e, gone)
	case now < e.leaving.resendUntil:
	// Heartbeats for the session's other entries would keep this one alive for good.
	// Rule: session/drop-is-repeated-while-it-lasts
	case quorum.Count(e.progress, (*progress).isKeptAlive) > 0:
		e.leaving.resendUntil = now.Add(e.ttl)
	default:
		t.setPhase(e, gone)
	}
}

// advanceReleaseWait answers the caller, if it need wait no longer.
func (t *Table) advanceReleaseWait(e *entry, now clock.Time) {
	wait := e.leaving.wait
	over := e.acknowledged() || now >= wait.deadline
	expired := now >= e.leaving.resendUntil
	switch {
	case wait.refusesTry:
		if over || expired {
			t.endReleaseWait(e, Refused, ErrBusy)
		}
	case over:
		t.endReleaseWait(e, Released, nil)
	case expired:
		wait.deadline = now // so that silence is a cause
		t.endReleaseWait(e, Released, t.config.Failure(t.causes(e, wait.attempt, now)))
	default:
		if err := t.quorumError(e, wait.attempt, now); err != nil {
			t.endReleaseWait(e, Released, err)
		}
	}
}

func (t *Table) endReleaseWait(e *entry, kind EventKind, err error) {
	t.emit(e.leaving.wait.request, kind, err)
	e.leaving.wait = releaseWait{}
}
