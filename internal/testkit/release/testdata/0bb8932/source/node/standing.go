package node

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

var (
	errUnscheduled = errors.New("sitting out for a lease, as it is new or may have lost data")
	errCatchingUp  = errors.New("sitting out until its latches are caught up")
)

// A sitOut is the trouble of a node whose sit-out has a known end.
type sitOut struct{ until time.Time }

func (s sitOut) Error() string {
	return "sitting out until " + s.until.Format("2006-01-02T15:04:05.000Z07:00") + ", as it is new or may have lost data"
}

// publish works out the node's standing after an exchange, and tells everybody
// if it has changed. It does so before any reply is delivered, so that no
// coordinator counts a reply without knowing what its marker said.
func (n *node) publish(reply store.Reply, down error) *link.Standing {
	old := n.Standing()
	sitOutEnded := old.Distrust[link.Locks] != nil && old.Marker.Ready(reply.Now)
	if reply.Marker == nil && down == nil && old.Down == nil && !sitOutEnded || errors.Is(down, ErrClosed) {
		return old
	}
	s := *old
	if reply.Marker != nil {
		s.Marker, s.Who = *reply.Marker, reply.Marker.Incarnation()
	}
	if reply.Now != 0 && s.Who != "" {
		n.setDistrust(&s, reply.Now)
	}
	s.Down = down
	if reply.Marker == nil && down != nil && old.Down != nil && s.Distrust == old.Distrust {
		n.standing.Store(&s) // still down: only the cause is fresher
		return &s
	}
	retired := n.group.admit(n, &s)
	for _, other := range retired {
		n.group.link.Changed(other.index)
	}
	n.group.link.Changed(n.index)
	n.group.stir()
	n.report(&s)
	return &s
}

// setDistrust says what the node's answers count for at now.
func (n *node) setDistrust(s *link.Standing, now clock.NodeTime) {
	m := &s.Marker
	s.Reincarnated = n.firstKnown != "" && n.firstKnown != s.Who
	var locks, latches error
	switch {
	case m.ReadyAt == 0 || s.Reincarnated && slices.Contains(m.Founders, s.Who):
		locks, latches = errUnscheduled, errUnscheduled
	case !m.Ready(now):
		locks = sitOut{time.Now().Add(m.ReadyAt.Sub(now))}
		latches = locks
	case !m.CaughtUp:
		latches = errCatchingUp
	}
	if (locks == nil || !m.Virgin) && n.firstKnown == "" {
		n.firstKnown = s.Who
	}
	s.Distrust[link.Locks], s.Distrust[link.Latches] = locks, latches
}

// admit publishes s for n, unless it clashes with the group's list, in which case
// it marks s as down first. It returns the nodes whose retirement has changed.
func (g *Group) admit(n *node, s *link.Standing) (changed []*node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if listed := s.Marker.Nodes; listed != 0 && listed != len(g.nodes) {
		s.Down = configError("the namespace was started on %d nodes, but Config lists %d; list the same nodes, or use another Namespace", listed, len(g.nodes))
	}
	for _, other := range g.nodes {
		if theirs := other.Standing(); other != n && s.Who != "" && theirs.Down == nil && theirs.Marker.Replid == s.Marker.Replid {
			s.Down = configError("%s and %s are the same server listed twice, or a primary and its replica; list independent servers, each once", other, n)
		}
	}
	n.standing.Store(s)

	for _, leaver := range g.nodes {
		retiredAt := clock.Never
		for _, witness := range g.nodes {
			for _, departure := range witness.Standing().Marker.Retired {
				if departure.Who == leaver.Standing().Who {
					retiredAt = min(retiredAt, clock.Time(departure.At.Sub(witness.Zero())))
				}
			}
		}
		if before := leaver.RetiredAt(); (before == clock.Never) != (retiredAt == clock.Never) {
			leaver.retiredAt.Store(int64(retiredAt))
			changed = append(changed, leaver)
		}
	}
	return changed
}

func (n *node) wrap(err error) error { return fmt.Errorf("%s: %w", n, err) }
