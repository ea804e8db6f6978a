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
	argPredecessor // the number of the batch before it in its pipeline, or empty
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

// A Sender runs one group's batches on one node, one pipeline at a time.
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

	// These are reused from pipeline to pipeline.
	args    []any
	replies []Reply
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

// A PipelineClient can also send several commands in one round trip.
type PipelineClient interface {
	Client
	// Pipeline gives each command its value or its error. They may have run in any order.
	Pipeline(ctx context.Context, cmds []*redis.Cmd)
}

// noPredecessor stands for the batch before the first of a pipeline.
const noPredecessor = ""

// Run sends a batch and waits for its reply. A Reply may come with an error.
func (s *Sender) Run(ctx context.Context, client Client, b *Batch) (Reply, error) {
	reply, err := s.runAlone(ctx, client, "evalsha", &s.script.SHA, b)
	if lacksScript(err) {
		return s.runWithSource(ctx, client, b)
	}
	return reply, err
}

// RunPipeline sends batches, whose numbers rise, in one round trip. It returns the replies up
// to the first batch that has failed, with that one's reply and error. The node runs a batch
// only after the one before it, so it may have run the rest only if it may have run that one.
// The slice is good until the next call.
func (s *Sender) RunPipeline(ctx context.Context, client PipelineClient, batches []Batch) ([]Reply, error) {
	if len(batches) == 1 {
		reply, err := s.Run(ctx, client, &batches[0])
		s.replies = append(s.replies[:0], reply)
		return s.replies, err
	}
	cmds := s.commands(ctx, batches)
	client.Pipeline(ctx, cmds)

	var replies []Reply
	for i, cmd := range cmds {
		reply, err := s.receive(&batches[i], cmd, cmd.Err())
		if i == 0 && lacksScript(err) { // loading it for each would take a round trip each
			reply, err = s.runWithSource(ctx, client, &batches[0])
		}
		replies = append(replies, reply)
		if err != nil {
			return replies, err
		}
	}
	return replies, nil
}

func lacksScript(err error) bool { return err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") }

// commands lays a pipeline out.
func (s *Sender) commands(ctx context.Context, batches []Batch) []*redis.Cmd {
	cmds := make([]*redis.Cmd, len(batches))
	predecessor := noPredecessor
	for i := range batches {
		args := s.arguments("evalsha", &s.script.SHA, &batches[i], predecessor)
		cmds[i] = redis.NewCmd(ctx, slices.Clone(args)...)
		clear(args)
		predecessor = string(AppendDecimal(nil, batches[i].Seq, seqSize))
	}
	return cmds
}

// runWithSource lays the arguments out anew, as a hook may have rewritten them.
func (s *Sender) runWithSource(ctx context.Context, client Client, b *Batch) (Reply, error) {
	return s.runAlone(ctx, client, "eval", &s.script.Source, b)
}

func (s *Sender) runAlone(ctx context.Context, client Client, command any, code *string, b *Batch) (Reply, error) {
	args := s.arguments(command, code, b, noPredecessor)
	defer clear(args)
	cmd := redis.NewCmd(ctx, args...)
	err := client.Process(ctx, Unrepeatable{Cmd: cmd})
	return s.receive(b, cmd, err)
}

// receive decodes what has come of a batch's command, and notes what the node must remember.
func (s *Sender) receive(b *Batch, cmd *redis.Cmd, err error) (Reply, error) {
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
func (s *Sender) arguments(command any, code *string, b *Batch, predecessor string) []any {
	const keyCountAt = 2
	args := s.args[:0]
	args = append(args, command, code, nil)
	args = s.appendKeys(args, b.Calls)
	args[keyCountAt] = len(args) - keyCountAt - 1

	header := [argFirstCall]any{
		argExpectedMarker:   &b.ExpectedMarker.text,
		argSeq:              AppendDecimal(nil, b.Seq, seqSize),
		argPredecessor:      predecessor,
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
