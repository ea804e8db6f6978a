package script_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

func TestScriptRunsWithNoMoreThanTheACLRules(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	n := scriptnode.New(t, server)
	rules := []any{"acl", "setuser", "app", "on", ">secret", "resetchannels", "~{test}:*", "&{test}:*"}
	for grant := range strings.FieldsSeq(script.ACLRules) {
		rules = append(rules, grant)
	}
	n.Must(server.Admin().Do(t.Context(), rules...).Err())
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "app", Password: "secret"})
	defer client.Close()

	sender := scriptnode.NewSender(2)
	check := script.Check(record.IndexKey)
	locks := scriptnode.OneCommand("a", queue.Wait, queue.Write, scriptnode.KeyOf(1))
	batch := &script.Batch{Seq: 1, Retention: scriptnode.Retention, Calls: []script.Call{check.Call, script.Info().Call, locks.Call()}}
	reply, err := sender.Run(t.Context(), client, batch)
	if !errors.Is(err, script.ErrMarkerChanged) {
		t.Fatalf("the first batch got %v", err)
	}
	batch.ExpectedMarker = *reply.Marker
	reply, err = sender.Run(t.Context(), client, batch)
	n.Must(err)
	_, err = check.Decode(reply.Results[0])
	n.Must(err)
	info, err := script.Info().Decode(reply.Results[1])
	n.Must(err)
	answer, err := locks.Decode(reply.Results[2])
	n.Must(err)
	if info["redis_version"] == "" || info["maxmemory_policy"] != "noeviction" || answer.Statuses[0].Granted != queue.Write {
		t.Fatalf("info %v, statuses %v", info, answer.Statuses)
	}
	if off := time.Since(time.UnixMicro(int64(reply.Now))); off.Abs() > time.Minute {
		t.Fatalf("the node's time is off by %v", off)
	}

	// G3: a missing grant is ErrConfig, whichever it is.
	for _, command := range strings.Fields("evalsha info time publish unlink hget hmget hset hdel hscan zadd zrem zcard zcount zmscore zrange zrangebyscore") {
		n.Must(server.Admin().Do(t.Context(), "acl", "setuser", "app", "-"+command).Err())
		batch.Seq++
		if reply, err = sender.Run(t.Context(), client, batch); err == nil {
			_, err = check.Decode(reply.Results[0])
		}
		if !errors.Is(err, errs.ErrConfig) {
			t.Errorf("without %s: %v", command, err)
		}
		n.Must(server.Admin().Do(t.Context(), "acl", "setuser", "app", "+"+command).Err())
	}
}

// G2: an acquisition that its release has overtaken leaves no entry.
// Checks: batch/late-is-refused
func TestLateBatchIsRefused(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	_, err := n.SendNumbered(2, 11, scriptnode.OneCommand("a", queue.Drop, queue.Write, scriptnode.KeyOf(1)).Call())
	n.Must(err)
	n.Pass(scriptnode.Retention)
	scriptnode.Do(n, script.Sweep())
	for _, seq := range []uint64{9, 10, 11} {
		if _, err := n.SendNumbered(2, seq, scriptnode.OneCommand("a", queue.Wait, queue.Write, scriptnode.KeyOf(1)).Call()); !errors.Is(err, script.ErrLate) {
			t.Errorf("batch %d after batch 11: %v", seq, err)
		}
	}
	if left := n.Stored(); left != nil {
		t.Errorf("late batches left %q", left)
	}
	_, err = n.SendNumbered(3, 1)
	n.Must(err) // each group counts for itself
}

// G5: every loss of data starts an incarnation that counts for nothing.
// Checks: marker/notices-restart, marker/notices-eviction, marker/late-mark-does-nothing
func TestLossStartsAnIncarnation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lose  func(*scriptnode.Node, *redisproc.Server) error
		fresh bool
	}{
		"flush":         {func(n *scriptnode.Node, _ *redisproc.Server) error { return n.FlushAll(t.Context()).Err() }, true},
		"empty restart": {func(_ *scriptnode.Node, s *redisproc.Server) error { return s.RestartEmpty() }, true},
		"stale restart": {func(n *scriptnode.Node, s *redisproc.Server) error {
			return errors.Join(s.Snapshot(t.Context()), s.RestartStale())
		}, false},
		"evicted set": {func(n *scriptnode.Node, _ *redisproc.Server) error {
			n.Must(n.Del(t.Context(), n.Keys(t.Context(), "{test}:set:*").Val()...).Err())
			_, sets := record.SplitSwept(scriptnode.Do(n, script.Sweep()).Found)
			scriptnode.Do(n, record.Verify(sets))
			if r := scriptnode.Do(n, record.Get("a")); r.Exists() {
				return fmt.Errorf("the record outlived its set: %+v", r)
			}
			n.Marker = script.Marker{}
			return nil
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redisproc.Start(t)
			n := scriptnode.New(t, server)
			n.Create("a", 2, record.Named("ann"))
			old := n.Marker
			n.Pass(time.Second)
			n.Must(c.lose(n, server))
			next := n.NewMarker()
			if next.Incarnation() == old.Incarnation() || next.QuarantineOver(n.Now) || next.CaughtUp || next.Fresh != c.fresh {
				t.Fatalf("marker %+v after %+v", next, old)
			}
			scriptnode.Do(n, script.WriteMarker(old))
			if !n.Marker.Same(&next) {
				t.Fatalf("a late Mark brought back %+v", n.Marker)
			}
		})
	}
}

// G5: RESTORE keeps the replication id, and may keep the marker.
// Checks: marker/notices-rollback
func TestRollbackIsNoticedByTheBatchNumber(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		knownBefore bool          // the dump has a batch of the group
		silence     time.Duration // before its next
		noticed     bool
	}{
		"an earlier batch":    {true, 0, true},
		"no batch":            {false, scriptnode.Retention - time.Millisecond, true},
		"it may have expired": {false, scriptnode.Retention, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := scriptnode.Start(t)
			sender, batch := scriptnode.NewSender(2), &script.Batch{ExpectedMarker: n.Marker, Retention: scriptnode.Retention}
			send := func() (script.Reply, error) {
				batch.Seq++
				return sender.Run(t.Context(), n, batch)
			}
			if c.knownBefore {
				_, err := send()
				n.Must(err)
			}
			dump := n.Dump(t.Context(), scriptnode.Hash).Val()
			_, err := send()
			n.Must(err)
			n.Must(n.RestoreReplace(t.Context(), scriptnode.Hash, 0, dump).Err())
			n.Pass(c.silence)
			reply, err := send()
			if errors.Is(err, script.ErrMarkerChanged) != c.noticed {
				t.Fatalf("got %v", err)
			}
			if c.noticed {
				batch.ExpectedMarker = *reply.Marker
				_, err = send()
				n.Must(err) // once is enough
			}
		})
	}
}

func TestNewerFormatIsErrConfig(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	const newer = "3 whatever comes next"
	n.Must(n.HSet(t.Context(), scriptnode.Hash, "marker", newer).Err())
	if _, err := n.Send(1, scriptnode.OneCommand("a", queue.Wait, queue.Write, scriptnode.KeyOf(1)).Call()); !errors.Is(err, errs.ErrConfig) {
		t.Errorf("got %v", err)
	}
	if n.HGet(t.Context(), scriptnode.Hash, "marker").Val() != newer || n.Stored() != nil {
		t.Error("the script wrote to a namespace of a newer format")
	}
}
