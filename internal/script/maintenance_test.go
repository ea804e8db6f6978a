package script_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

// A7, L6
func TestSweepLeavesOnlyWhatLives(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	n.Create("expired", 2, record.Named("ann"))
	dead := scriptnode.OneCommand("dead", queue.Wait, queue.Write, queue.NewKey(n.Now, 2, 1))
	dead.Group = 2
	n.Commands(dead)
	n.Pass(2 * scriptnode.Retention)
	n.Create("live", 2)
	n.Command("held", queue.Wait, queue.Write, scriptnode.KeyOf(2))
	scriptnode.Do(n, record.Promise("being made", scriptnode.FirstBallot))
	if page := scriptnode.Do(n, script.Sweep()); !slices.Equal(expiredOn(page), []string{"expired"}) || page.More {
		t.Fatalf("swept %+v", page)
	}
	if page := scriptnode.Do(n, script.Sweep()); page.Due || len(page.Found) != 0 {
		t.Fatalf("a second pass came at once: %+v", page)
	}
	scriptnode.Do(n, record.Forget("expired", scriptnode.FirstBallot))
	want := []string{"c:being made", "c:live", "q:held", "s:" + script.GroupID(1).String() + "000000000001", "{test}:changed"}
	if got := slices.Sorted(slices.Values(n.Stored())); !slices.Equal(got, want) || n.HExists(t.Context(), scriptnode.Hash, "g:"+script.GroupID(2).String()).Val() {
		t.Fatalf("left %q of %q, want %q and one group", got, n.HKeys(t.Context(), scriptnode.Hash).Val(), want)
	}
}

// Checks: maintenance/progress-is-kept
func TestOneGroupAtATimeRepairsAndProgressIsKept(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	const almost = 999 * time.Millisecond
	for i, step := range []struct {
		after    time.Duration
		group    script.GroupID
		ttl      time.Duration
		from, to string
		want     script.RepairLease
	}{
		{0, 1, time.Second, "", "", script.RepairLease{Granted: true, Progress: ""}},
		{0, 2, time.Second, "", "", script.RepairLease{}},
		{almost, 1, time.Second, "", "page 1", script.RepairLease{Granted: true, Progress: "page 1"}},
		{almost, 2, time.Second, "", "", script.RepairLease{}},
		{time.Millisecond, 2, time.Second, "", "", script.RepairLease{Granted: true, Progress: "page 1"}},
		{0, 1, time.Second, "page 1", "page 2", script.RepairLease{}}, // too slow to keep the job, but not in vain
		{0, 2, 0, "page 1", "page 2 again", script.RepairLease{Granted: true, Progress: "page 2"}},
		{0, 1, time.Second, "", "", script.RepairLease{Granted: true, Progress: "page 2"}},
	} {
		n.Pass(step.after)
		call := script.AcquireRepair(step.ttl, step.from, step.to)
		reply, err := n.Send(step.group, call.Call)
		n.Must(err)
		if got, err := call.Decode(reply.Results[0]); got.Granted != step.want.Granted || got.Granted && got != step.want || err != nil {
			t.Fatalf("step %d: %+v, %v", i, got, err)
		}
	}
	scriptnode.Do(n, script.WriteMarker(n.Marker))
	if n.HExists(t.Context(), scriptnode.Hash, "progress").Val() {
		t.Error("a node that is caught up keeps the progress")
	}
}

func TestFullNodeTakesNothingNewButCanBeEmptied(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	n.Command("a", queue.Wait, queue.Write, scriptnode.KeyOf(1))
	h := n.Create("a", 3, record.Named("ann"))
	n.Must(n.ConfigSet(t.Context(), "maxmemory", "1").Err())
	reply, err := n.Send(1, scriptnode.OneCommand("b", queue.Wait, queue.Write, scriptnode.KeyOf(2)).Call())
	if err != nil || !reply.Full || !errors.Is(reply.Results[0].Err(), script.ErrFull) {
		t.Errorf("an acquisition got %+v, %v", reply, err)
	}
	for name, call := range map[string]record.Call{
		"an arrival": record.Arrive("a", h, []record.Element{record.Named("bob")}),
		"a ballot":   record.ReadAndRenew("b", scriptnode.FirstBallot),
		"a latch":    record.Accept("b", scriptnode.FirstBallot, h, record.Set{}),
	} {
		if _, err := scriptnode.Try(n, call); !errors.Is(err, script.ErrFull) {
			t.Errorf("%s got %v", name, err)
		}
	}
	if _, err := scriptnode.Try(n, record.Offer("b", record.Set{Tag: "1-1"}, []record.Element{record.Named("ann")}, true)); !errors.Is(err, script.ErrFull) {
		t.Errorf("expected ids got %v", err)
	}

	n.Command("a", queue.Drop, queue.Write, scriptnode.KeyOf(1))
	n.Pass(scriptnode.Retention)
	if swept := scriptnode.Do(n, script.Sweep()); !slices.Equal(expiredOn(swept), []string{"a"}) {
		t.Errorf("swept %+v", swept)
	}
	expiry := record.Ballot{Number: 2, Nonce: 1}
	scriptnode.Do(n, record.Promise("a", expiry))
	scriptnode.Do(n, record.Accept("a", expiry, &record.Header{}, record.Set{}))
	scriptnode.Do(n, record.Forget("a", expiry))
	if left := n.Stored(); left != nil {
		t.Errorf("left %q", left)
	}
}

func expiredOn(page script.Swept) []string {
	expired, _ := record.SplitSwept(page.Found)
	return expired
}
