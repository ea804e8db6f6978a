package lock

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// A session keeps alive, on one node, all of the group's entries that have one ttl. Every batch
// for one of them has a heartbeat for it, and the node keeps it for a ttl from the last of those.
// So an entry dies only with its session, and one heartbeat renews any number of grants.
type session struct {
	clock.Timer // of its next heartbeat, or of its end while one is due

	serial queue.Serial
	node   int
	ttl    time.Duration

	entries   []*entry // but for those whose DROP has been sent
	isOpen    bool     // the node has said so
	hasEnded  bool
	inOutbox  bool
	inBatch   bool       // that is being built
	heardAt   clock.Time // when the last answered heartbeat was sent, or else the first one
	renewedAt clock.Time // heardAt, as of when the entries' grants were last renewed
	pages     int64      // of its inbox, that have been taken
}

// noSlot is that of an entry which is not among a session's.
const noSlot = -1

// end returns until when the node certainly keeps the session.
func (s *session) end() clock.Time { return s.heardAt.Add(s.ttl - margin(s.ttl)) }

// sessionFor returns the session for a command that is sent at sentAt. It makes one if need be.
func (t *Table) sessionFor(node int, ttl time.Duration, sentAt clock.Time) *session {
	pipe := &t.pipelines[node]
	s := pipe.sessions[ttl]
	if s == nil {
		s = &session{serial: t.nextSerial(), node: node, ttl: ttl, heardAt: sentAt, renewedAt: sentAt}
		pipe.sessions[ttl] = s
		t.sessions[s.serial] = s
		t.sessionTimers.Add(s)
		t.sessionTimers.Set(s, s.renewedAt.Add(ttl/3))
	}
	return s
}

func (e *entry) joinSession(s *session) {
	p := &e.progress[s.node]
	if p.session != s || p.slot == noSlot {
		p.session = s
		p.slot = len(s.entries)
		s.entries = append(s.entries, e)
	}
}

func (e *entry) leaveSession(node int) {
	p := &e.progress[node]
	if p.session == nil || p.slot == noSlot {
		return
	}
	entries := p.session.entries
	last := len(entries) - 1
	entries[p.slot] = entries[last]
	entries[p.slot].progress[node].slot = p.slot
	entries[last] = nil
	p.session.entries = entries[:last]
	p.slot = noSlot
}

// isKeptAlive reports whether heartbeats may keep the entry alive on the node.
func (p *progress) isKeptAlive() bool { return p.mayExist && p.session != nil && !p.session.hasEnded }

// heartbeat returns what a batch says about a session. Its commands must have been noted.
func (t *Table) heartbeat(s *session) queue.Heartbeat {
	h := queue.Heartbeat{Kind: queue.Renew, Session: s.serial, TTL: s.ttl, Pages: s.pages}
	switch {
	case t.closed || len(s.entries) == 0:
		h.Kind = queue.Close
	// Rule: session/opens-once
	case !s.isOpen:
		h.Kind = queue.Open
	}
	return h
}

// sendHeartbeat has the node's next batch include the session.
func (t *Table) sendHeartbeat(s *session) {
	if !s.inOutbox && !s.hasEnded {
		s.inOutbox = true
		t.pipelines[s.node].enqueueHeartbeat(s)
	}
}

func (t *Table) tickSession(s *session, now clock.Time) {
	if now >= s.end() {
		t.endSession(s, now)
		return
	}
	t.sendHeartbeat(s)
	t.sessionTimers.Set(s, s.end())
}

// endSession gives a session up. Its entries are sent again, in another. Their grants are no
// longer renewed, but last their time: a node that has lost them is in quarantine for as long.
func (t *Table) endSession(s *session, now clock.Time) {
	if s.hasEnded {
		return
	}
	s.hasEnded = true
	delete(t.pipelines[s.node].sessions, s.ttl)
	delete(t.sessions, s.serial)
	t.sessionTimers.Remove(s)
	for len(s.entries) > 0 {
		e := s.entries[len(s.entries)-1]
		e.leaveSession(s.node)
		p := &e.progress[s.node]
		// Rule: session/renews-only-its-own-grants
		p.sustained = 0
		p.sentAt = 0
		p.alarmAt = 0
		p.nextSendAt = now
		t.advance(e, now)
	}
}

// takeSessionReply takes the answer to a heartbeat. Vote is nil unless it counts.
func (t *Table) takeSessionReply(
	s *session, sent queue.Heartbeat, r queue.SessionReply, vote *quorum.Vote, now clock.Time,
) {
	// Past its end, the node may have swept the session, and opened it anew for a repeated batch.
	// Rule: session/ends-when-unanswered
	isLate := now >= s.end()
	// Rule: session/ends-when-expired
	if isLate || r.Expired || sent.Kind == queue.Close {
		t.endSession(s, now)
	}
	if s.hasEnded {
		return
	}
	s.isOpen = true
	for i, page := range r.Pages {
		t.takePage(s, sent.Pages+1+int64(i), page, vote, now)
	}
	// One of the other pages may say that an entry is revoked.
	// Rule: session/part-of-inbox-renews-nothing
	if r.MorePages {
		t.sendHeartbeat(s)
		return
	}
	// The node's ttl may have begun as soon as the heartbeat was sent.
	// Rule: lock/grant-counts-from-sending
	s.heardAt = t.pipelines[s.node].batch.SentAt

	// A busy group has a heartbeat in every batch, and cannot go through all its entries for each.
	if s.heardAt.Sub(s.renewedAt) >= s.ttl/6 {
		t.renewGrants(s, vote, now)
	}
	t.sessionTimers.Set(s, s.renewedAt.Add(s.ttl/3))
}

func (t *Table) renewGrants(s *session, vote *quorum.Vote, now clock.Time) {
	s.renewedAt = s.heardAt
	// Rule: session/renewal-must-count
	if vote == nil {
		return
	}
	for i := len(s.entries) - 1; i >= 0; i = min(i, len(s.entries)) - 1 { // advancing may take entries out
		e := s.entries[i]
		p := &e.progress[s.node]
		if p.sustained != 0 {
			p.renewGrant(*vote)
			t.advance(e, now)
		}
	}
}

// takePage takes a page of a session's inbox, if that is the next one.
func (t *Table) takePage(s *session, number int64, page []queue.Notification, vote *quorum.Vote, now clock.Time) {
	// Rule: session/pages-are-taken-in-order
	if number != s.pages+1 {
		return
	}
	s.pages = number
	for _, n := range page {
		e := t.entries[n.Serial]
		if e == nil {
			continue
		}
		p := &e.progress[s.node]
		// A grant for an earlier command is stale: the entry may have yielded since.
		// Rule: lock/status-is-for-its-command
		isCurrent := n.SentAt == p.sentAt
		if isCurrent || n.Revoked { // ending a lease is safe on any word
			t.takeStatus(e, p, n.Status, vote, now)
			t.advance(e, now)
		}
	}
}

// Pushed takes a node's push, which is how a hand-off reaches the next holder.
func (t *Table) Pushed(node int, push queue.Push, vote quorum.Vote, latest *quorum.NodeState, now clock.Time) {
	s := t.sessions[push.Session]
	if s == nil || s.node != node {
		return
	}
	if vote.Counts(quorum.Locks, latest) == nil {
		t.takePage(s, push.Number, push.Page, &vote, now)
	}
	if push.Number > s.pages {
		t.sendHeartbeat(s) // whose reply has what is missing
	}
}
