package latch

import (
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

const (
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
