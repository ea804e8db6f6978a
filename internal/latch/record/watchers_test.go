package record_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

var ann = []record.Element{record.Named("ann")}

// A watchedNode is a node with an ear on all its channels.
type watchedNode struct {
	*scriptnode.Node
	t      *testing.T
	pushes scriptnode.Listener
}

func startWatched(t *testing.T) watchedNode {
	t.Helper()
	n := scriptnode.Start(t)
	return watchedNode{Node: n, t: t, pushes: scriptnode.Listen(t, n.Client)}
}

func (n watchedNode) call(group script.GroupID, call script.Call) {
	n.t.Helper()
	reply, err := n.Send(group, call)
	n.Must(err)
	n.Must(reply.Results[0].Err())
}

func (n watchedNode) watch(group script.GroupID, name string) {
	n.t.Helper()
	n.call(group, record.Watching(record.ReadAndRenew(name, record.Ballot{})).Call)
}

// expect checks that all pushes since the last call went to one group, and said this.
func (n watchedNode) expect(group script.GroupID, want ...record.Notification) {
	n.t.Helper()
	var got []record.Notification
	for _, message := range n.pushes.Heard(n.t) {
		if message.Channel != scriptnode.Namespace.Channel(record.Channel(group)) {
			n.t.Fatalf("pushed %v, which is not to group %v", message, group)
		}
		got = append(got, record.ParsePush(message.Payload).Notifications...)
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("notified %v, want %v", got, want)
	}
}

// A1, A2: a node says that a round is complete only if it is caught up and settled.
// Checks: watch/read-watches
func TestNotifications(t *testing.T) {
	t.Parallel()
	n := startWatched(t)
	h := n.Create("a 1", 2)
	n.watch(2, "a 1")
	scriptnode.Do(n.Node, record.Arrive("a 1", h, ann))
	n.expect(2)
	scriptnode.Do(n.Node, record.Arrive("a 1", h, []record.Element{record.Named("bob")}))
	n.expect(2, record.Notification{Name: "a 1", Accepted: scriptnode.FirstBallot, Complete: h.Round})

	second := record.Ballot{Number: 2, Nonce: 1}
	h = n.Create("contested", 1)
	n.watch(2, "contested")
	scriptnode.Do(n.Node, record.Promise("contested", second))
	scriptnode.Do(n.Node, record.Offer("contested", record.Set{Tag: h.Round.Tag()}, ann, true))
	n.expect(2, record.Notification{Name: "contested", Accepted: scriptnode.FirstBallot})

	h = n.Create("aborted", 1)
	n.watch(2, "aborted")
	h.Outcome = record.Aborted
	scriptnode.Do(n.Node, record.Accept("aborted", second, h, record.Set{}))
	n.expect(2, record.Notification{Name: "aborted", Accepted: second})

	marker := n.Marker
	marker.CaughtUp = false
	scriptnode.Do(n.Node, script.WriteMarker(marker))
	h = n.Create("behind", 1)
	n.watch(2, "behind")
	scriptnode.Do(n.Node, record.Arrive("behind", h, ann))
	n.expect(2, record.Notification{Name: "behind", Accepted: scriptnode.FirstBallot})
}

// Checks: watch/accept-watches
func TestOnlyWatchersAreNotified(t *testing.T) {
	t.Parallel()
	const creator, elsewhere, left, reader = 2, 3, 4, 5
	n := startWatched(t)
	h := &record.Header{Round: record.Round{Generation: 9}, Count: 1, TTL: 4 * time.Second}
	n.call(creator, record.Watching(record.Accept("a", scriptnode.FirstBallot, h, record.Set{})).Call)
	n.call(reader, record.ReadAndRenew("a", record.Ballot{}).Call)
	n.Create("b", 1)
	n.watch(elsewhere, "b")
	n.watch(left, "a")
	n.call(left, record.Unwatch("a").Call)
	scriptnode.Do(n.Node, record.Arrive("a", h, ann))
	n.expect(creator, record.Notification{Name: "a", Accepted: scriptnode.FirstBallot, Complete: h.Round})
}

// A7: the set of further watchers loses those that leave or fall silent, and goes with its latch.
func TestWatchersThatOverflowAreReclaimed(t *testing.T) {
	t.Parallel()
	const silent, left, last = 100, 101, 102
	n := startWatched(t)
	kept := func(want ...string) {
		t.Helper()
		got := n.ZRange(t.Context(), "{test}:watchers:a", 0, -1).Val()
		if !slices.Equal(got, want) {
			t.Fatalf("the node keeps %q, want %q", got, want)
		}
	}
	h := n.Create("a", 1)
	for group := range script.GroupID(record.WatchersInRecord) {
		n.watch(group, "a")
	}
	n.watch(silent, "a")
	for range 2 {
		n.Pass(h.TTL)
		n.watch(left, "a")
	}
	n.watch(last, "a")
	n.call(left, record.Unwatch("a").Call)
	kept(script.GroupID(last).String())
	scriptnode.Do(n.Node, record.Forget("a", scriptnode.FirstBallot))
	kept()
}

// Checks: watch/notifications-are-paged, watch/rest-is-relayed
func TestManyWatchersAreNotifiedByRelays(t *testing.T) {
	t.Parallel()
	const watchers = 2*record.NotificationsPerBatch + 10
	n := startWatched(t)
	h := n.Create("a", 1)
	for group := range script.GroupID(watchers) {
		n.watch(group, "a")
	}
	notified := map[string]int{}
	calls := []script.Call{record.Arrive("a", h, ann).Call}
	for ; len(calls) > 0; calls = calls[1:] {
		n.call(1, calls[0])
		before := len(notified)
		for _, message := range n.pushes.Heard(t) {
			push := record.ParsePush(message.Payload)
			for _, request := range push.RelayRequests {
				calls = append(calls, record.Relay(request).Call)
			}
			for _, notification := range push.Notifications {
				notified[message.Channel]++
				if notification.Complete != h.Round || notified[message.Channel] > 1 {
					t.Fatalf("pushed %v, as the group's number %d", message, notified[message.Channel])
				}
			}
		}
		if len(notified)-before > record.WatchersInRecord+record.NotificationsPerBatch {
			t.Fatalf("one batch notified %d groups", len(notified)-before)
		}
	}
	if len(notified) != watchers {
		t.Fatalf("notified %d of %d groups", len(notified), watchers)
	}
}

// In a Cluster, PUBLISH counts no subscriber that is on another server, as one is after a failover.
func TestRelaysAreAskedThoughNoWatcherIsCounted(t *testing.T) {
	t.Parallel()
	const notified = record.WatchersInRecord + record.NotificationsPerBatch
	n := watchedNode{Node: scriptnode.Start(t), t: t} // nobody listens
	h := n.Create("a", 1)
	for group := range script.GroupID(notified + 1) {
		n.watch(group, "a")
	}
	n.Must(n.ConfigResetStat(t.Context()).Err())
	n.call(1, record.Arrive("a", h, ann).Call)

	stats := n.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_publish")
	var pushes int
	_, err := fmt.Sscanf(stats, "calls=%d", &pushes)
	n.Must(err)
	requests := pushes - notified
	if requests < 2 {
		t.Fatalf("asked %d groups to relay, want others besides the sender", requests)
	}
}

// G11: until a node is upgraded, clients of format 1 must be able to read its records.
func TestNodeOfFormat1StoresNoWatcher(t *testing.T) {
	t.Parallel()
	n := startWatched(t)
	n.Create("a", 1)
	marker := n.HGet(t.Context(), scriptnode.Hash, "marker").Val()
	n.Must(n.HSet(t.Context(), scriptnode.Hash, "marker", "1"+marker[1:]).Err())
	n.NewMarker()

	n.watch(2, "a")
	stored := n.HGet(t.Context(), scriptnode.Hash, record.Prefix.Field("a")).Val()
	if stored == "" || strings.Contains(stored, script.GroupID(2).String()) {
		t.Fatalf("the record is %q, want one without a watcher", stored)
	}
}
