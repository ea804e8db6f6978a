// Package scriptnode runs the script's calls on one real server, whose clock the test sets.
package scriptnode

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/primitives"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/redisproc"
)

const (
	// Namespace is that of every Node.
	Namespace script.Namespace = "test"
	// Hash is the key of its state.
	Hash string = "{test}:state"
	// Retention is that of every batch.
	Retention = 10 * time.Second
	// Epoch is where a Node's clock starts.
	Epoch clock.NodeTime = 1_800_000_000_000_000
)

// TB is what testing.T and rapid.T have in common.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

// timePrelude goes before the script, and answers its TIME from two extra
// arguments. A server's own clock cannot be set, nor stopped at an expiry.
const timePrelude = `
local server, fraction = redis, table.remove(ARGV)
local shown = {table.remove(ARGV), fraction}
local redis = {call = server.call, pcall = function(command, ...)
  if command == 'TIME' then return shown end
  return server.pcall(command, ...)
end}
`

var timedScript = redis.NewScript(timePrelude + primitives.Script().Source)

// A Node is a server, with what the groups that use it have to remember. As a client
// for a script.Sender, it makes the server's time Now.
type Node struct {
	*redis.Client
	Now    clock.NodeTime
	Marker script.Marker // the last that it has shown

	t   TB
	seq uint64
}

// New empties server and puts it into service.
func New(t TB, server *redisproc.Server) *Node {
	t.Helper()
	n := &Node{Client: server.Admin(), Now: Epoch, t: t}
	n.Must(n.FlushAll(t.Context()).Err())
	marker := n.NewMarker()
	marker.QuarantineEnd = n.Now
	marker.CaughtUp = true
	marker.OldFormat = false
	Do(n, script.WriteMarker(marker))
	return n
}

// Start is New on a server of its own.
func Start(t *testing.T) *Node {
	t.Helper()
	return New(t, redisproc.Start(t))
}

// Must ends the test on an error.
func (n *Node) Must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatalf("%v", err)
	}
}

// Process takes a Sender's command.
func (n *Node) Process(ctx context.Context, cmd redis.Cmder) error {
	args := append([]any{"evalsha", timedScript.Hash()}, cmd.Args()[2:]...)
	args = append(args, int64(n.Now/1e6), int64(n.Now%1e6))
	reply, err := n.Do(ctx, args...).Result()
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		n.Must(timedScript.Load(ctx, n.Client).Err())
		reply, err = n.Do(ctx, args...).Result()
	}
	cmd.(script.Unrepeatable).SetVal(reply)
	return err
}

// NewMarker returns the node's marker, which must have changed.
func (n *Node) NewMarker() script.Marker {
	n.t.Helper()
	_, err := n.Send(1)
	if !errors.Is(err, script.ErrMarkerChanged) {
		n.t.Fatalf("got %v, want a new marker", err)
	}
	return n.Marker
}

// Pass moves the node's clock on.
func (n *Node) Pass(d time.Duration) { n.Now = n.Now.Add(d) }

// Send runs a group's next batch.
func (n *Node) Send(group script.GroupID, calls ...script.Call) (script.Reply, error) {
	n.seq++
	return n.SendNumbered(group, n.seq, calls...)
}

// SendNumbered runs a batch of the given number.
func (n *Node) SendNumbered(group script.GroupID, seq uint64, calls ...script.Call) (script.Reply, error) {
	batch := &script.Batch{ExpectedMarker: n.Marker, Seq: seq, Retention: Retention, Calls: calls}
	reply, err := NewSender(group).Run(n.t.Context(), n, batch)
	if reply.Marker != nil {
		n.Marker = *reply.Marker
	}
	return reply, err
}

// NewSender returns a group's sender.
func NewSender(group script.GroupID) *script.Sender {
	return script.NewSender(primitives.Script(), Namespace, group, IdentityOf(group))
}

// IdentityOf returns the identity of a group's sender.
func IdentityOf(group script.GroupID) string { return fmt.Sprintf("worker %d; *é", group) }

// Try makes one call for group 1, and repeats it with the keys that the node asks for.
func Try[R any](n *Node, call script.TypedCall[R]) (R, error) {
	n.t.Helper()
	reply, err := n.Send(1, call.Call)
	n.Must(err)
	if declaring, ok := call.WithMissingKeys(reply.Results[0]); ok {
		call.Call = declaring
		return Try(n, call)
	}
	return call.Decode(reply.Results[0])
}

// Do is Try for a call that must succeed.
func Do[R any](n *Node, call script.TypedCall[R]) R {
	n.t.Helper()
	value, err := Try(n, call)
	n.Must(err)
	return value
}

// Stored returns the keys besides the hash, and the fields that hold locks or latches.
func (n *Node) Stored() (all []string) {
	n.t.Helper()
	keys, err := n.Keys(n.t.Context(), "*").Result()
	n.Must(err)
	fields, err := n.HKeys(n.t.Context(), Hash).Result()
	n.Must(err)
	for _, name := range append(keys, fields...) {
		if name != Hash && strings.Contains(name, ":") && !strings.HasPrefix(name, "g:") {
			all = append(all, name)
		}
	}
	return all
}
