package scriptnode

import (
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/lock/queue"
)

// KeyOf returns the key of group 1's entry with the given place in a queue.
func KeyOf(place int) queue.Key {
	return queue.NewKey(Epoch+clock.NodeTime(place), 1, queue.Serial(place))
}

// OneCommand returns a batch of group 1 with one lock command, in a session that has a ttl of one second.
func OneCommand(name string, kind queue.Kind, mode queue.Mode, key queue.Key) *queue.Batch {
	const session = 1
	return &queue.Batch{
		Group:      1,
		SentAt:     1,
		Heartbeats: []queue.Heartbeat{{Kind: queue.Open, Session: session, TTL: time.Second}},
		Fields:     []string{queue.Prefix.Field(name)},
		Commands:   []queue.Command{{Kind: kind, Mode: mode, Last: true, Session: session, Key: &key}},
	}
}

// Commands runs a batch of lock commands, and returns the reply.
func (n *Node) Commands(batch *queue.Batch) *queue.Reply {
	n.t.Helper()
	sent, err := n.Send(batch.Group, batch.Call())
	n.Must(err)
	reply, err := batch.Decode(sent.Results[0])
	n.Must(err)
	return reply
}

// Command runs OneCommand for group 1.
func (n *Node) Command(name string, kind queue.Kind, mode queue.Mode, key queue.Key) queue.Status {
	n.t.Helper()
	return n.Commands(OneCommand(name, kind, mode, key)).Statuses[0]
}

// FirstBallot is that with which Create makes a latch.
var FirstBallot = record.Ballot{Number: 1, Nonce: 1}

// Create makes a latch with a TTL of four seconds, and some arrivals.
func (n *Node) Create(name string, count int, arrived ...record.Element) *record.Header {
	n.t.Helper()
	h := &record.Header{Round: record.Round{Generation: 9}, Count: count, TTL: 4 * time.Second}
	Do(n, record.Accept(name, FirstBallot, h, record.Set{}))
	Do(n, record.Arrive(name, h, arrived))
	return h
}
