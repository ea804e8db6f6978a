package lock

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
)

// The times between two polls.
const (
	busyPollInterval  = time.Second
	quietPollInterval = 2 * time.Second
)

// A poll is a heartbeat for all sessions, which makes up for lost pushes.
type poll struct {
	listeners int        // queued requests, and entries that wait or linger
	sharedAt  clock.Time // when an entry was last shared, for which it must not be wanted
	askedAt   clock.Time // when the last request came
	doneAt    clock.Time
}

func (p *poll) dueAt() clock.Time {
	switch {
	case p.listeners == 0 && p.sharedAt <= p.doneAt:
		return clock.Never
	case p.askedAt >= p.doneAt:
		return p.doneAt.Add(busyPollInterval)
	}
	return p.doneAt.Add(quietPollInterval)
}

func (t *Table) pollSessions(now clock.Time) {
	t.poll.doneAt = now
	for _, s := range t.sessionTimers.Items() {
		t.sendHeartbeat(s)
	}
}

// checkAlarm sends a heartbeat once the node's alarm for an entry has come. It returns
// when to check again. Alarms keep a distance, as a group may wait for many locks.
func (t *Table) checkAlarm(p *progress, now clock.Time) clock.Time {
	pipe := &t.pipelines[p.session.node]
	if pipe.batch.SentAt < p.alarmAt {
		at := max(p.alarmAt, pipe.alarmedAt.Add(p.session.ttl/32))
		if now < at {
			return at
		}
		pipe.alarmedAt = now
		t.sendHeartbeat(p.session)
	}
	p.alarmAt = 0
	return clock.Never
}
