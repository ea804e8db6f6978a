package latch

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

const (
	// pollEvery is how often the nodes are asked which latches have changed. It
	// finds those that no single node has seen fill, and makes up for lost pushes.
	pollEvery = 800 * time.Millisecond
	// maxChanges is the longest such list. Past it, all watched latches are read.
	maxChanges = 5000
)

// A nodeChange says that pushes may have been lost.
type nodeChange struct{}

func (nodeChange) handle(c *coordinator, now clock.Time) { c.poll.due = min(c.poll.due, now) }

// A poll is the state of the asking for changes.
type poll struct {
	due     clock.Time
	running bool
	cursors []clock.NodeTime // per node, the time of its last answer
}

// pollIfDue returns when it next is. A group that watches nothing does not poll.
func (c *coordinator) pollIfDue(now clock.Time) clock.Time {
	p := &c.poll
	switch {
	case len(c.watches) == 0:
		p.due = clock.Never
	case p.running:
		return clock.Never
	case p.due == clock.Never:
		p.due = now.Add(pollEvery)
	case p.due <= now:
		p.running, p.due = true, now.Add(pollEvery)
		ask := link.Poll[store.Changed]{Instead: map[int]store.Op[store.Changed]{}, Patience: pollEvery, Moment: 50 * time.Millisecond}
		for i, cursor := range p.cursors {
			ask.Instead[i] = store.Changes(cursor, min(max(len(c.watches), 16), maxChanges))
		}
		ask.Judge = func(replies []link.Reply[store.Changed]) link.Verdict {
			if quorum.Count(replies, func(r *link.Reply[store.Changed]) bool { return r.Err == nil }) < quorum.Majority(len(c.group.Nodes)) {
				return link.Short
			}
			return link.Linger
		}
		c.errands.Go(func() {
			replies, _ := link.Gather(c.life, c.group, ask)
			c.send(changes(replies))
		})
	}
	return p.due
}

// changes are the replies to a poll.
type changes []link.Reply[store.Changed]

func (m changes) handle(c *coordinator, now clock.Time) {
	c.poll.running = false
	for _, r := range m {
		if r.Err == nil {
			c.poll.cursors[r.Node] = r.Now
		}
		for _, name := range r.Value.Names {
			if w := c.watches[name]; w != nil {
				c.readBy(w, now)
			}
		}
	}
	// A permanent error is for the reads to report.
	failed := quorum.Count(m, func(r *link.Reply[store.Changed]) bool { return quorum.Permanent(r.Err) })
	if quorum.Lost(len(c.group.Nodes), failed) || slices.ContainsFunc(m, func(r link.Reply[store.Changed]) bool { return r.Value.Many }) {
		for _, w := range c.watches {
			c.readBy(w, now)
		}
	}
}
