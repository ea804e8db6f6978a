package lock

import (
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// A Config is what a Table must know of its group.
type Config struct {
	Group   script.GroupID
	Nodes   int
	Lease   time.Duration
	Failure func(causes []error) error // names the nodes in an error
	Random  *rand.Rand                 // for the back-off of tries
}

// A Table is all the requests of one group, and the decisions about them.
type Table struct {
	config      Config
	pipelines   []pipeline // one per node
	hasQuorum   bool       // a majority of the nodes is available
	mayShare    bool       // a majority can push that an entry is wanted
	batchNumber uint64     // the highest of any pipeline

	locks    map[string]*lockState
	entries  map[queue.Serial]*entry   // those that are not gone
	sessions map[queue.Serial]*session // those that have not ended
	leases   int                       // requests that have entered, and have not let go
	poll     poll
	events   []Event

	entryTimers   clock.Timers[*entry] // has all of entries
	sessionTimers clock.Timers[*session]
	limitTimers   clock.Timers[*Request] // has the leases with a MaxHold

	lastSerial queue.Serial
	lastTicket clock.NodeTime

	refusesRequests bool
	closed          bool
	drainTimeout    clock.Time // Never, except between BeginClose and Drained
}

// NewTable returns a table without requests.
func NewTable(config Config) *Table {
	t := &Table{
		config:       config,
		pipelines:    make([]pipeline, config.Nodes),
		hasQuorum:    true,
		locks:        map[string]*lockState{},
		entries:      map[queue.Serial]*entry{},
		sessions:     map[queue.Serial]*session{},
		drainTimeout: clock.Never,
	}
	for node := range t.pipelines {
		t.pipelines[node] = newPipeline(config.Group)
	}
	return t
}

// Idle reports whether the table has no entries.
func (t *Table) Idle() bool { return len(t.entries) == 0 }

func (t *Table) nextSerial() queue.Serial {
	t.lastSerial = t.lastSerial.Next()
	return t.lastSerial
}

// setPhase moves an entry on.
func (t *Table) setPhase(e *entry, next phase) {
	l := e.lock
	if e.phase == waiting {
		t.poll.listeners--
		if e.holdsBackQueued() {
			l.writerWaits = false
		}
	}
	t.stopLingering(e)
	e.phase = next
	if next != holding && l.newest == e {
		l.newest = nil
	}
	if next == gone {
		l.entries--
		delete(t.entries, e.serial)
		t.entryTimers.Remove(e)
		for node := range e.progress {
			e.leaveSession(node)
		}
	}
}

// advance draws the conclusions from what an entry knows at now. It follows everything
// that touches the entry, which may pass through several phases in one call.
func (t *Table) advance(e *entry, now clock.Time) {
	if e.phase == gone {
		return
	}
	if e.phase == waiting {
		t.advanceWaiting(e, now)
	}
	if e.phase == holding {
		t.advanceHolding(e, now)
	}
	if e.phase == revoked && (now >= e.revoked.dropAt || len(e.requests) == 0) {
		t.leave(e, releaseWait{}, now)
	}
	if e.phase == leaving {
		t.advanceLeaving(e, now)
	}
	if e.phase != gone {
		t.schedule(e, now)
	}
	t.startQueued(e.lock, now)
	if e.lock.entries == 0 {
		delete(t.locks, e.lock.name)
	}
}

// schedule puts an entry in the outboxes of the nodes that are to be asked now, and sets its timer.
func (t *Table) schedule(e *entry, now clock.Time) {
	due := e.deadline()
	for node := range e.progress {
		p := &e.progress[node]
		if p.alarmAt != 0 {
			due = min(due, t.checkAlarm(p, now))
		}
		if p.inOutbox || p.nextSendAt == clock.Never {
			continue
		}
		kind, _ := e.command(p, t.hasQuorum)
		switch {
		case kind == noCommand:
		case p.nextSendAt <= now:
			p.inOutbox = true
			t.pipelines[node].enqueue(e)
		default:
			due = min(due, p.nextSendAt)
		}
	}
	if due < e.Due() { // advancing it early does no harm
		t.entryTimers.Set(e, due)
	}
}

// Tick does what is due.
func (t *Table) Tick(now clock.Time) {
	for node := range t.pipelines {
		pipe := &t.pipelines[node]
		if t.timeoutAt(pipe) <= now {
			t.setOutage(pipe, outage{cause: quorum.NoReply(now.Sub(pipe.batch.SentAt)), onlyLate: true}, now)
		}
	}
	for s := range t.sessionTimers.PopDue(now) {
		t.tickSession(s, now)
	}
	for e := range t.entryTimers.PopDue(now) {
		t.advance(e, now)
	}
	for r := range t.limitTimers.PopDue(now) {
		t.emit(r, Lost, errHeldTooLong)
		t.Abandon(r, now)
	}
	if t.poll.dueAt() <= now {
		t.pollSessions(now)
	}
}

// NextTick returns when Tick or Drained next has something to do.
func (t *Table) NextTick() clock.Time {
	next := min(t.entryTimers.Next(), t.sessionTimers.Next(), t.limitTimers.Next(), t.poll.dueAt(), t.drainTimeout)
	for node := range t.pipelines {
		next = min(next, t.timeoutAt(&t.pipelines[node]))
	}
	return next
}
