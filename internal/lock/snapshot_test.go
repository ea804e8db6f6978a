package lock

import (
	"testing"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// Either may have the grant of the silent node.
// Checks: inspect/one-writer-at-most
func TestL10SnapshotShowsOneOfTwoWritersThatMayHold(t *testing.T) {
	snapshot := Merge(3, []quorum.Reply[[]queue.Entry]{
		{Value: []queue.Entry{{Key: "waiter", Mode: queue.Write, Granted: true}}},
		{Value: []queue.Entry{{Key: "holder", Mode: queue.Write, Granted: true, Holding: true}}},
	})
	holders, waiters := snapshot.Split()
	if len(holders) != 1 || holders[0].Key != "holder" || len(waiters) != 1 {
		t.Fatalf("%q hold, and %q wait", holders.Keys(), waiters.Keys())
	}
}
