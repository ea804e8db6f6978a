package script

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/clock"
)

// The places in ARGV.
const (
	argExpectedMarker = iota + 1
	argSeq
	argLastSeq
	argRetainedUntil
	argRetention
	argSender
	argIdentity
	argChannelPrefix // a hook that rewrites the keys leaves the channels as they are
	argSubstituteReplid
	argFirstCall
)

// seqSize is fixed, so that the script can compare two batch numbers as text.
// It also tells this format's groups from those of format 1.
const seqSize = oldSeqSize + 1

// A Sender runs one group's batches on one node, one at a time.
type Sender struct {
	script   *Script
	prefix   string
	hash     string
	field    string // of the hash, in which the node remembers the group's last batch
	identity string

	// The last batch that the node's present incarnation has run, and until when
	// it must know of that. If it does not, its data has been rolled back.
	lastSeq       uint64
	retainedUntil clock.NodeTime

	args []any // reused from batch to batch
}

// NewSender returns a Sender for the group of the given id.
func NewSender(script *Script, space Keyspace, group GroupID, identity string) *Sender {
	return &Sender{
		script:   script,
		prefix:   space.prefix(),
		hash:     space.prefix() + hashKey,
		field:    senderPrefix.Field(group.String()),
		identity: identity,
	}
}

// Unrepeatable is a command that go-redis does not resend after a network error.
type Unrepeatable struct{ *redis.Cmd }

// NoRetry is how go-redis knows.
func (Unrepeatable) NoRetry() bool { return true }

// A Client is what a Sender needs of go-redis.
type Client interface {
	Process(ctx context.Context, cmd redis.Cmder) error
}

// Run sends a batch and waits for its reply. A Reply may come with an error.
func (s *Sender) Run(ctx context.Context, client Client, b *Batch) (Reply, error) {
	defer func() { clear(s.args) }()
	cmd := Unrepeatable{redis.NewCmd(ctx, s.arguments("evalsha", &s.script.SHA, b)...)}
	err := client.Process(ctx, cmd)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		// The arguments are laid out anew, as a hook may have rewritten them.
		cmd = Unrepeatable{redis.NewCmd(ctx, s.arguments("eval", &s.script.Source, b)...)}
		err = client.Process(ctx, cmd)
	}
	if err != nil {
		return Reply{}, Explain(err)
	}

	var reply Reply
	if head, ok := cmd.Val().(string); ok {
		reply, err = decodeReply([]string{head}, len(b.Calls))
	} else {
		items, _ := cmd.StringSlice() // anything else is too short to decode
		reply, err = decodeReply(items, len(b.Calls))
	}

	reincarnated := reply.Marker != nil && reply.Marker.Incarnation() != b.ExpectedMarker.Incarnation()
	switch {
	case reincarnated:
		s.lastSeq = 0
		s.retainedUntil = 0
	case err == nil:
		s.lastSeq = b.Seq
		s.retainedUntil = reply.Now.Add(b.Retention)
	}
	return reply, err
}

// arguments lays a batch out. go-redis takes only values of type any, and a pointer
// goes into one without an allocation. The keys are plain strings, for hooks and for
// a Cluster's routing.
func (s *Sender) arguments(command any, code *string, b *Batch) []any {
	const keyCountAt = 2
	args := s.args[:0]
	args = append(args, command, code, nil)
	args = s.appendKeys(args, b.Calls)
	args[keyCountAt] = len(args) - keyCountAt - 1

	header := [argFirstCall]any{
		argExpectedMarker:   &b.ExpectedMarker.text,
		argSeq:              AppendDecimal(nil, b.Seq, seqSize),
		argLastSeq:          AppendDecimal(nil, s.lastSeq, seqSize),
		argRetainedUntil:    int64(s.retainedUntil) / 1000,
		argRetention:        b.Retention.Milliseconds(),
		argSender:           &s.field,
		argIdentity:         &s.identity,
		argChannelPrefix:    &s.prefix,
		argSubstituteReplid: &b.SubstituteReplid,
	}
	args = append(args, header[1:]...) // Lua counts from 1

	for i := range b.Calls {
		call := &b.Calls[i]
		args = append(args, &call.Module, &call.Function, len(call.Args))
		for j := range call.Args {
			args = append(args, &call.Args[j])
		}
	}
	s.args = args
	return args
}

func (s *Sender) appendKeys(args []any, calls []Call) []any {
	args = append(args, s.hash)
	var shared []string
	for i := range calls {
		call := &calls[i]
		if call.SharedKey != "" && !slices.Contains(shared, call.SharedKey) {
			shared = append(shared, call.SharedKey)
			args = append(args, s.prefix+call.SharedKey)
		}
		for _, key := range call.Keys {
			args = append(args, s.prefix+key)
		}
	}
	return args
}
