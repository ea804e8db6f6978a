package queue_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

// indexKey is that of the sorted set.
const indexKey = "{test}:" + queue.IndexKey

// A client is a group with one entry, in a session of its own.
type client struct {
	node      *scriptnode.Node
	group     script.GroupID
	name      string
	key       queue.Key
	heartbeat queue.Heartbeat // its next
	lingers   bool
}

// newClient returns one whose ttl is a second. Its place is its group's id too.
func newClient(n *scriptnode.Node, name string, place int) *client {
	group := script.GroupID(place)
	return &client{
		node:      n,
		group:     group,
		name:      name,
		key:       queue.NewKey(scriptnode.Epoch+clock.NodeTime(place), group, 1),
		heartbeat: queue.Heartbeat{Kind: queue.Open, Session: 1, TTL: time.Second},
	}
}

// waits returns a new client that has sent Wait.
func waits(n *scriptnode.Node, place int, mode queue.Mode) *client {
	c := newClient(n, "a", place)
	c.send(queue.Wait, mode)
	return c
}

func (c *client) emptyBatch() *queue.Batch {
	batch := &queue.Batch{Group: c.group, SentAt: 1, Heartbeats: []queue.Heartbeat{c.heartbeat}}
	c.heartbeat.Kind = queue.Renew
	return batch
}

func (c *client) batch(kind queue.Kind, mode queue.Mode) *queue.Batch {
	batch := c.emptyBatch()
	batch.Fields = []string{queue.Prefix.Field(c.name)}
	batch.Commands = []queue.Command{
		{Kind: kind, Mode: mode, Lingers: c.lingers, Last: true, Session: c.heartbeat.Session, Key: &c.key},
	}
	return batch
}

func (c *client) send(kind queue.Kind, mode queue.Mode) queue.Status {
	return c.node.Commands(c.batch(kind, mode)).Statuses[0]
}

// renew sends a heartbeat, and has the next acknowledge the pages of its reply.
func (c *client) renew() queue.SessionReply {
	reply := c.node.Commands(c.emptyBatch()).Sessions[0]
	c.heartbeat.Pages += int64(len(reply.Pages))
	return reply
}

// lastTold renews, and returns the last status in the inbox.
func (c *client) lastTold() queue.Status {
	notifications := slices.Concat(c.renew().Pages...)
	if len(notifications) == 0 {
		return queue.Status{}
	}
	return notifications[len(notifications)-1].Status
}

func (c *client) openAnotherSession() {
	c.heartbeat = queue.Heartbeat{Kind: queue.Open, Session: c.heartbeat.Session + 1, TTL: c.heartbeat.TTL}
}

func (c *client) revoke() { scriptnode.Do(c.node, queue.Revoke(c.name, []string{string(c.key[:])}, 0)) }

// asBlocker returns what a status calls its entry.
func (c *client) asBlocker() string { return string(c.key[len("1800000000000001"):]) }

// inspect returns the entries of all pages, each once, by key. A tombstone follows its entry.
func inspect(n *scriptnode.Node, name string) (entries []queue.Entry) {
	var cursor script.Cursor
	for {
		page := scriptnode.Do(n, queue.Inspect(name, cursor))
		entries = append(entries, page.Entries...)
		cursor = page.Next
		if cursor == "" {
			break
		}
	}
	slices.SortStableFunc(entries, byKey)
	return slices.Compact(entries)
}

func byKey(a, b queue.Entry) int {
	return strings.Compare(a.Key+script.Flag(a.Revoked), b.Key+script.Flag(b.Revoked))
}

func wantGranted(t *testing.T, n *scriptnode.Node, clients ...*client) {
	t.Helper()
	var got, want []string
	for _, e := range inspect(n, "a") {
		if e.Granted {
			got = append(got, e.Key)
		}
	}
	for _, c := range clients {
		want = append(want, string(c.key[:]))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("granted %q, want %q", got, want)
	}
}

// returnToService ends the quarantine of a new incarnation.
func returnToService(n *scriptnode.Node) {
	marker := n.Marker
	marker.QuarantineEnd = n.Now
	marker.CaughtUp = true
	scriptnode.Do(n, script.WriteMarker(marker))
}

// sweepUntilEmpty lets everything expire. It returns what the sweeps still leave after many leases.
func sweepUntilEmpty(n *scriptnode.Node) []string {
	for range 50 {
		n.Pass(2 * scriptnode.Retention)
		for more := true; more; {
			more = scriptnode.Do(n, script.Sweep()).More
		}
		if n.Stored() == nil {
			break
		}
	}
	return n.Stored()
}
