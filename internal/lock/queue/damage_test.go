package queue_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

func TestEveryPartOfAQueuesFieldIsChecked(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	field := queue.Prefix.Field("a")
	for place := 1; place <= 2; place++ { // a lone entry, and then an index
		waits(n, place, queue.Read)
		sound := n.HGet(t.Context(), scriptnode.Hash, field).Val()
		for at := range len(sound) {
			n.Must(n.HSet(t.Context(), scriptnode.Hash, field, sound[:at]+"."+sound[at+1:]).Err())
			status := newClient(n, "a", 3).send(queue.Wait, queue.Read)
			if !status.Damaged {
				t.Errorf("with byte %d of %q damaged, a reader got %+v", at, sound, status)
			}
		}
		n.Must(n.HSet(t.Context(), scriptnode.Hash, field, sound).Err())
	}
}

// fieldsOf returns the fields that have prefix.
func fieldsOf(n *scriptnode.Node, prefix string) []string {
	return slices.DeleteFunc(n.Stored(), func(field string) bool { return !strings.HasPrefix(field, prefix) })
}

// G5: a holder renews by heartbeats alone, so its session must end with any loss.
// Checks: queue/notices-eviction, session/ends-with-its-incarnation
func TestLossOfAnyPartStartsAnIncarnation(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	for loss, lose := range map[string]func(n *scriptnode.Node) error{
		"the index": func(n *scriptnode.Node) error { return n.Del(t.Context(), indexKey).Err() },
		"the pages": func(n *scriptnode.Node) error {
			return n.HDel(t.Context(), scriptnode.Hash, fieldsOf(n, "i:")...).Err()
		},
		"a session": func(n *scriptnode.Node) error {
			return n.HSet(t.Context(), scriptnode.Hash, slices.Min(fieldsOf(n, "s:")), "foreign").Err()
		},
	} {
		n := scriptnode.New(t, server)
		holder := waits(n, 1, queue.Write)
		waiter := waits(n, 2, queue.Write)
		waiter.revoke()
		before := n.Marker
		n.Must(lose(n))

		reply, err := n.Send(holder.group, holder.batch(queue.Hold, queue.Write).Call())
		n.Must(err)
		if reply.Results[0].Err() == nil || n.Marker.Since == before.Since {
			t.Fatalf("without %s: got %v, and the marker %+v", loss, reply.Results[0].Err(), n.Marker)
		}
		if !waiter.renew().Expired {
			t.Errorf("without %s: a session has outlived its incarnation", loss)
		}
		returnToService(n)
		wantGranted(t, n, waits(n, 3, queue.Read), waits(n, 4, queue.Read))
		left := sweepUntilEmpty(n)
		if left != nil {
			t.Errorf("without %s: the sweeps have left %q", loss, left)
		}
	}
}

// L1: whichever command the server refuses in the middle of a call, the call is done, or has done
// nothing, or has ended the incarnation. And a grant is pushed only if it is stored.
// Checks: queue/half-written-is-lost, batch/failed-call-pushes-nothing
func TestCallThatFailsHalfWayLeavesNoHalfOfItsWork(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	pushes := scriptnode.Listen(t, server.Admin())
	for refused := range strings.FieldsSeq("ping hdel hset hget hmget zadd zrem zrange zmscore") {
		n := scriptnode.New(t, server)
		holder := waits(n, 1, queue.Write)
		n.Pass(time.Millisecond)
		readers := []*client{waits(n, 2, queue.Read), waits(n, 3, queue.Read)}
		waits(n, 4, queue.Write)
		before := inspect(n, "a")
		marker := n.Marker
		pushes.Heard(t)

		holder.heartbeat.Kind = queue.Close
		n.Must(n.Do(t.Context(), "acl", "setuser", "default", "-"+refused).Err())
		reply, err := n.Send(holder.group, holder.batch(queue.Drop, queue.Write).Call())
		n.Must(n.Do(t.Context(), "acl", "setuser", "default", "+"+refused).Err())
		isDone := err == nil && reply.Results[0].Err() == nil
		pushed := len(pushes.Heard(t)) > 0
		if isDone != pushed || isDone != (refused == "ping") {
			t.Fatalf("without %s: done %t, pushed %t", refused, isDone, pushed)
		}

		_, _ = n.Send(1) // which learns of a new marker
		switch {
		case isDone:
			wantGranted(t, n, readers...)
		case n.Marker.Since != marker.Since:
			wantGranted(t, n)
		case !slices.Equal(inspect(n, "a"), before):
			t.Errorf("without %s, the failed call has left %+v", refused, inspect(n, "a"))
		}
	}
}
