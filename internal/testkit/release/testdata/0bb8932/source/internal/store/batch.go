// Package store is what a Redis node holds and does: one Lua script, and the
// typed requests and replies that go with it. docs/storage.md has the format.
package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
)

var (
	//go:embed lua
	lua embed.FS

	// Each file sees the locals of those before it.
	script   = join("marker", "queue", "orders", "lock", "record", "latch", "upkeep", "batch")
	scriptID = redis.NewScript(script).Hash()
)

func join(files ...string) string {
	var all []byte
	for _, name := range files {
		text, err := lua.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		all = append(all, text...)
	}
	return string(all)
}

// MaxWeight is how much work one batch may hold besides its lock orders. A unit
// is about what one arrival costs, which keeps a script to a few milliseconds.
const MaxWeight = 1000

// seqWidth is fixed, so that the script can compare two of them as text.
const seqWidth = 14

// A Call is one request in a batch, without its type.
type Call struct {
	name   string
	args   []string
	Weight int
}

// A Result is the reply to a Call, without its type.
type Result struct {
	text string
	list []string
	err  error
}

// An Op is a Call whose reply is an R.
type Op[R any] struct {
	Call
	decode func(text string, list []string) (R, error)
}

// Decode gives a result its type.
func (op Op[R]) Decode(result Result) (value R, err error) {
	if result.err != nil {
		return value, result.err
	}
	return op.decode(result.text, result.list)
}

// None is the reply of an Op that has nothing to tell.
type None struct{}

func decodeNone(string, []string) (None, error) { return None{}, nil }

// A Batch is what one script call does.
type Batch struct {
	Believed Marker        // the node runs the batch only if this is its marker
	Seq      uint64        // and only if this is the sender's highest so far
	Memory   time.Duration // for how long the node remembers Seq
	Locks    *LockBatch    // or nil; Run fills in its statuses
	Calls    []Call
}

// A Reply is what came back for a Batch.
type Reply struct {
	Now     clock.NodeTime // zero if the node did not get as far as telling
	Marker  *Marker        // if it is no longer the believed one
	Results []Result       // one per Call
}

// These errors of Run mean that the node did not run this copy of the batch.
// It may have run another, if the transport repeated it.
var (
	ErrMarkerChanged = errors.New("its marker has changed")
	ErrLate          = errors.New("it has seen a later request of this group")
	ErrRefused       = errors.New("refuses writes")
)

// A Sender makes one group's script calls to one node, one at a time.
type Sender struct {
	hash, field, identity string

	args   []any // go-redis takes no other type
	orders []byte
}

// NewSender returns a Sender for the group of the given id.
func NewSender(space Namespace, group GroupID, identity string) *Sender {
	return &Sender{hash: space.prefix() + "state", field: "g:" + group.String(), identity: identity}
}

// once is a command that go-redis does not resend after a network error.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// Run sends a batch and waits for its reply. A Reply may come with an error.
func (s *Sender) Run(ctx context.Context, client redis.UniversalClient, b *Batch) (Reply, error) {
	args := s.arguments(b)
	defer clear(args)
	cmd := once{redis.NewCmd(ctx, args...)}
	err := client.Process(ctx, cmd)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		args[0], args[1] = "eval", script
		cmd = once{redis.NewCmd(ctx, args...)}
		err = client.Process(ctx, cmd)
	}
	if err != nil {
		return Reply{}, Explain(err)
	}
	if head, ok := cmd.Val().(string); ok {
		return decodeReply([]string{head, "", ""}, b)
	}
	items, _ := cmd.StringSlice() // anything else is too short to decode
	return decodeReply(items, b)
}

// arguments lays a batch out. The fields of the hash that the script reads
// first stand side by side, so that it can hand them to HMGET as they are.
// Pointers to strings spare an allocation each.
func (s *Sender) arguments(b *Batch) []any {
	locks := b.Locks
	if locks == nil {
		locks = &LockBatch{}
	}
	s.orders = locks.appendOrders(s.orders[:0])
	s.args = append(s.args[:0], "evalsha", &scriptID, "1", &s.hash,
		&b.Believed.text, appendDecimal(nil, b.Seq, seqWidth), b.Memory.Milliseconds(), &s.identity,
		appendHex(make([]byte, 0, stampWidth), uint64(locks.Stamp), stampWidth), s.orders, len(locks.Fields), "marker", &s.field)
	for i := range locks.Fields {
		s.args = append(s.args, &locks.Fields[i])
	}
	for i := range b.Calls {
		call := &b.Calls[i]
		s.args = append(s.args, &call.name, len(call.args))
		for j := range call.args {
			s.args = append(s.args, &call.args[j])
		}
	}
	return s.args
}

func decodeReply(items []string, b *Batch) (reply Reply, err error) {
	if len(items) < 3 {
		return Reply{}, damaged("the script's reply")
	}
	head := scanner{rest: items[0]}
	verdict, now := head.until(' '), head.number(' ')*1e6+head.number(' ')
	if head.bad {
		return Reply{}, damaged("the script's reply")
	}
	reply.Now = clock.NodeTime(now)
	if items[1] != "" || verdict == "marker" {
		marker, err := parseMarker(items[1], items[2])
		if err != nil {
			return reply, err
		}
		reply.Marker = &marker
	}
	switch verdict {
	case "marker":
		return reply, ErrMarkerChanged
	case "late":
		return reply, ErrLate
	case "refused":
		return reply, fmt.Errorf("%w: %w", ErrRefused, Explain(errors.New(head.rest)))
	}
	if b.Locks != nil {
		if err := b.Locks.decodeStatuses(head.rest); err != nil {
			return reply, err
		}
	}
	reply.Results, err = splitResults(items[3:], len(b.Calls))
	return reply, err
}

func splitResults(items []string, calls int) ([]Result, error) {
	results := make([]Result, 0, calls)
	for len(items) > 0 {
		result, rest := Result{text: items[0]}, items[1:]
		if count, ok := strings.CutPrefix(result.text, "*"); ok {
			n, err := strconv.Atoi(count)
			if err != nil || n < 0 || n >= len(rest) {
				return nil, damaged("the script's reply")
			}
			result.text, result.list, rest = rest[0], rest[1:1+n], rest[1+n:]
		} else if problem, ok := strings.CutPrefix(result.text, "!"); ok {
			result.err = Explain(errors.New(problem))
		}
		results, items = append(results, result), rest
	}
	if len(results) != calls {
		return nil, damaged("the script's reply")
	}
	return results, nil
}
