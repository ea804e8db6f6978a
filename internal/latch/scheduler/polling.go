package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/quorum"
)

const (
	// PollInterval is how often a group asks which of its latches have changed.
	PollInterval = time.Second
	// maxNamed is up to how many latches a poll names, so that other latches cost it nothing.
	// A group that has more asks for all changes, as long as those are fewer than its latches.
	maxNamed = 128
	// maxUnwatches bounds the latches that a group leaves with one poll, so that calls are
	// not crowded out. Each of the rest may cost it one needless push.
	maxUnwatches = 100
	// maxListed bounds the changes that one call lists.
	maxListed = 2500
)

// A poll is the state of the periodic asking for changes.
type poll struct {
	due      clock.Time
	since    []clock.NodeTime // by node, the time of its last reply
	inFlight *Poll
	// listOverflowed says that the last poll asked for all changes, and there were too many.
	listOverflowed bool
	// unnamed has the latches that came too late for the poll in flight to name them.
	unnamed []string
	// abandoned has the latches whose last handle was closed while it ran.
	abandoned map[string]bool
}

// NodeChanged says that pushes may have been lost.
func (s *Scheduler) NodeChanged(now clock.Time) { s.poll.due = min(s.poll.due, now) }

// includeInPolls takes a name that is about to get a watch.
func (s *Scheduler) includeInPolls(name string, now clock.Time) {
	if !s.needsPolls() {
		s.poll.due = now.Add(PollInterval)
	}
	delete(s.poll.abandoned, name)
	// The poll will move the times on, also past a change that follows the watch's first read.
	// Rule: latch/poll-covers-new-watches
	if s.poll.inFlight != nil && s.poll.inFlight.Names != nil {
		s.poll.unnamed = append(s.poll.unnamed, name)
	}
}

func (s *Scheduler) needsPolls() bool { return len(s.watches) > 0 || len(s.poll.abandoned) > 0 }

func (s *Scheduler) nextPoll() clock.Time {
	if s.poll.inFlight != nil || !s.needsPolls() {
		return clock.Never
	}
	return s.poll.due
}

func (s *Scheduler) startPoll(now clock.Time) {
	s.poll.due = now.Add(PollInterval)
	s.unwatchAbandoned()
	if len(s.watches) == 0 {
		return
	}
	op := &Poll{Since: slices.Clone(s.poll.since)}
	if len(s.watches) <= maxNamed || s.poll.listOverflowed {
		op.Names = slices.Sorted(maps.Keys(s.watches))
	} else {
		op.Limit = min(len(s.watches), maxListed)
	}
	s.poll.inFlight = op
	s.Output.Polls = append(s.Output.Polls, op)
}

func (s *Scheduler) unwatchAbandoned() {
	for _, name := range slices.Sorted(maps.Keys(s.poll.abandoned)) {
		if s.watches[name] == nil {
			s.Output.Unwatches = append(s.Output.Unwatches, name)
		}
	}
	clear(s.poll.abandoned)
}

// Polled takes the result of a Poll.
func (s *Scheduler) Polled(replies []quorum.Reply[record.Changed], now clock.Time) {
	s.poll.inFlight = nil
	s.poll.listOverflowed = false
	for _, name := range s.poll.unnamed {
		s.readNameBy(name, now)
	}
	s.poll.unnamed = nil

	failedForGood := 0
	for _, reply := range replies {
		switch {
		case errs.Permanent(reply.Err):
			failedForGood++
		case reply.Value.Many:
			s.poll.listOverflowed = true
			s.poll.due = now
		case reply.Err == nil:
			s.poll.since[reply.Node] = reply.Now
		}
		for _, name := range reply.Value.Names {
			s.readNameBy(name, now)
		}
	}
	// A permanent error is for the reads to report.
	if quorum.MajorityImpossible(len(s.poll.since), failedForGood) {
		for _, w := range s.timers.Items() {
			s.readBy(w, now)
		}
	}
}
