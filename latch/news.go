package latch

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/link"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/store"
)

const (
	// pollEvery is how often the nodes are asked which latches have changed. It
	// finds those that no single node has seen fill, and makes up for lost pushes.
	pollEvery = 800 * time.Millisecond
	// maxChanges is the longest such list. Past it, all watched latches are read.
	maxChanges = 5000
	// fullDelay is how long after one node's word that a latch is full a read
	// starts, unless the word of a majority has made it needless.
	fullDelay = 3 * time.Millisecond
	// interestDelay is how long after the start of a Wait a read does.
	interestDelay = 10 * time.Millisecond
)

// A push is what one node has announced.
type push struct {
	node int
	all  []store.Announcement
}

func (m *push) handle(c *coordinator, now clock.Time) {
	for _, a := range m.all {
		w := c.watches[a.Name]
		switch {
		case w == nil:
		case a.Full == store.Round{}:
			c.readBy(w, now)
		default:
			if w.full == nil {
				w.full = make([]store.Announcement, len(c.group.Nodes))
			}
			w.full[m.node] = a
			w.checkFull(c.group)
			c.readBy(w, now.Add(fullDelay))
			c.wake(w)
		}
	}
}

// checkFull opens a round in which a majority was full, and settled on one ballot.
// Every later ballot hears from one of those nodes, so that outcome is final.
func (w *watch) checkFull(g *link.Group) {
	for i := range w.full {
		if g.Nodes[i].RetiredAt() != clock.Never {
			w.full[i] = store.Announcement{}
		}
	}
	for _, a := range w.full {
		if a.Name != "" && quorum.Count(w.full, func(b *store.Announcement) bool { return *b == a }) >= quorum.Majority(len(w.full)) {
			w.opened(a.Full)
			w.full = nil
			return
		}
	}
}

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
