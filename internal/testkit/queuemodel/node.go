// Package queuemodel has the lock's rules on one node, written for reading. It has no index,
// and no bound on its work. Package queue's tests hold the real Lua to it, and the lock's core
// is tried against it.
package queuemodel

import (
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
)

// A Node is one incarnation of a node.
type Node struct {
	Now      clock.NodeTime
	MaxPages int // of one inbox, in a reply

	Sessions map[SessionID]*Session
	Queues   map[string]*Queue // by field

	notified []*Session // by the present call
	pushes   []Push
}

// New returns an empty node.
func New(now clock.NodeTime) *Node {
	return &Node{Now: now, MaxPages: 64, Sessions: map[SessionID]*Session{}, Queues: map[string]*Queue{}}
}

// Queue returns the queue that has field.
func (n *Node) Queue(field string) *Queue {
	if n.Queues[field] == nil {
		n.Queues[field] = &Queue{node: n, Tombstones: map[queue.Key]clock.NodeTime{}, due: never}
	}
	return n.Queues[field]
}

// Run answers a batch, as a node that has time for only so many commands.
func (n *Node) Run(b *queue.Batch, limit int) *queue.Reply {
	reply := &queue.Reply{}
	commands := b.Commands[:min(limit, len(b.Commands))]
	for _, h := range b.Heartbeats {
		expired := !n.heartbeat(SessionID{Group: b.Group, Serial: h.Session}, h)
		reply.Sessions = append(reply.Sessions, queue.SessionReply{Expired: expired})
		if expired {
			commands = nil
		}
	}

	fields := b.Fields
	for i, command := range commands {
		if command.Last || i == len(commands)-1 {
			ofOneLock := commands[len(reply.Statuses) : i+1]
			reply.Statuses = append(reply.Statuses, n.Queue(fields[0]).run(b, ofOneLock)...)
			fields = fields[1:]
		}
	}
	n.review()
	n.addPages()

	for i, h := range b.Heartbeats {
		s := n.liveSession(SessionID{Group: b.Group, Serial: h.Session})
		if s != nil {
			reply.Sessions[i] = s.read(h.Pages, n.MaxPages)
		}
	}
	return reply
}

// review looks at the queues in which something that was in the way may have died.
func (n *Node) review() {
	for _, field := range slices.Sorted(maps.Keys(n.Queues)) {
		if n.Queues[field].due <= n.Now {
			n.Queues[field].conclude(nil)
		}
	}
}

// Revoke tells the entries of the given keys to let go, and leaves tombstones that last for d.
func (n *Node) Revoke(field string, keys []queue.Key, d time.Duration) {
	q := n.Queue(field)
	for _, key := range keys {
		q.Tombstones[key] = n.Now.Add(d)
		e := q.Find(key)
		if e != nil && n.IsAlive(e) {
			n.notify(e, queue.Status{Revoked: true})
		}
	}
	q.conclude(nil)
	n.addPages()
}

// Sweep removes all that is dead.
func (n *Node) Sweep() {
	n.review()
	n.addPages()
	maps.DeleteFunc(n.Sessions, func(id SessionID, _ *Session) bool { return n.liveSession(id) == nil })
	for field, q := range n.Queues {
		q.Entries = q.Live()
		maps.DeleteFunc(q.Tombstones, func(key queue.Key, _ clock.NodeTime) bool { return !q.IsRevoked(key) })
		if len(q.Entries)+len(q.Tombstones) == 0 {
			delete(n.Queues, field)
		}
	}
}
