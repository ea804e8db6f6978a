package queuemodel

import (
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
)

// A SessionID names a session.
type SessionID struct {
	Group  script.GroupID
	Serial queue.Serial
}

// A Session keeps entries alive.
type Session struct {
	Expiry clock.NodeTime

	id       SessionID
	inbox    [][]queue.Notification // all its pages
	nextPage []queue.Notification
}

// A Push is a page on its way to a group.
type Push struct {
	queue.Push
	Group script.GroupID
}

// liveSession returns nil for a session that has ended.
func (n *Node) liveSession(id SessionID) *Session {
	s := n.Sessions[id]
	if s == nil || s.Expiry <= n.Now {
		return nil
	}
	return s
}

// IsAlive reports whether an entry's session is.
func (n *Node) IsAlive(e *Entry) bool { return n.liveSession(e.Session) != nil }

// Expiry returns when a live entry dies, unless its session is renewed.
func (n *Node) Expiry(e *Entry) clock.NodeTime { return n.Sessions[e.Session].Expiry }

// heartbeat reports whether it could be done.
func (n *Node) heartbeat(id SessionID, h queue.Heartbeat) bool {
	if h.Kind == queue.Close {
		delete(n.Sessions, id)
		return true
	}
	if n.liveSession(id) == nil {
		if h.Kind != queue.Open {
			return false
		}
		n.Sessions[id] = &Session{id: id}
	}
	n.Sessions[id].Expiry = n.Now.Add(h.TTL)
	return true
}

// read returns the pages that follow those which are acknowledged.
func (s *Session) read(acknowledged int64, maxPages int) queue.SessionReply {
	unread := s.inbox[min(int(acknowledged), len(s.inbox)):]
	return queue.SessionReply{Pages: unread[:min(len(unread), maxPages)], MorePages: len(unread) > maxPages}
}

// notify tells a live entry's group its status.
func (n *Node) notify(e *Entry, status queue.Status) {
	s := n.Sessions[e.Session]
	if s.nextPage == nil {
		n.notified = append(n.notified, s)
	}
	s.nextPage = append(s.nextPage, queue.Notification{Serial: SerialOf(e.Key), SentAt: e.SentAt, Status: status})
}

// addPages ends a call. Each session that it has notified gets one page, which is also pushed.
func (n *Node) addPages() {
	for _, s := range n.notified {
		s.inbox = append(s.inbox, s.nextPage)
		push := queue.Push{Session: s.id.Serial, Number: int64(len(s.inbox)), Page: s.nextPage}
		n.pushes = append(n.pushes, Push{Push: push, Group: s.id.Group})
		s.nextPage = nil
	}
	n.notified = nil
}

// TakePushes returns those that the node has made since the last call.
func (n *Node) TakePushes() []Push {
	pushes := n.pushes
	n.pushes = nil
	return pushes
}
