package actor_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/mailbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A gated behavior records its batches, and waits for the gate after each.
type gated struct {
	gate    chan struct{}
	batches [][]int
	unread  [][]int
}

func (g *gated) Receive(batch []int) time.Duration {
	g.batches = append(g.batches, slices.Clone(batch))
	<-g.gate
	return actor.Idle
}

func (g *gated) Finish(unread []int) { g.unread = append(g.unread, unread) }

func TestBatchesOverflowAndStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gated{gate: make(chan struct{})}
		a := actor.Start(g, 2)
		tell := func(message int, want error) {
			t.Helper()
			if err := a.TryTell(message); !errors.Is(err, want) {
				t.Errorf("message %d: got %v, want %v", message, err, want)
			}
			synctest.Wait()
		}
		tell(1, nil)
		tell(2, nil)
		tell(3, nil)
		tell(4, mailbox.ErrFull)
		g.gate <- struct{}{}
		synctest.Wait()
		tell(5, nil)
		done := a.Stop()
		tell(6, mailbox.ErrClosed)
		select {
		case <-done:
			t.Error("G4: done while Receive is running")
		default:
		}
		close(g.gate)
		<-done
		<-a.Stop()
		if !slices.EqualFunc(g.batches, [][]int{{1}, {2, 3}}, slices.Equal) || !slices.EqualFunc(g.unread, [][]int{{5}}, slices.Equal) {
			t.Errorf("received %v, and finished with %v", g.batches, g.unread)
		}
	})
}

func TestAskEndsWithItsContextOrTheActor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gated{gate: make(chan struct{})}
		a := actor.Start(g, 1)
		for _, stage := range []string{"being handled", "queued", "waiting for room"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			if _, err := actor.Ask(ctx, a, 1, make(chan int, 1)); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("G2: a message that is %s: %v", stage, err)
			}
			cancel()
		}
		close(g.gate)
		<-a.Stop()
		if _, err := actor.Ask(t.Context(), a, 1, make(chan int, 1)); !errors.Is(err, mailbox.ErrClosed) {
			t.Errorf("after Stop: %v", err)
		}
	})
}

// A reminder is told durations, and notes when it finds each one over.
type reminder struct{ due, rung []time.Time }

func (r *reminder) Receive(batch []time.Duration) time.Duration {
	for _, d := range batch {
		r.due = append(r.due, time.Now().Add(d))
	}
	slices.SortFunc(r.due, time.Time.Compare)
	if len(r.due) > 0 && len(batch) == 0 && !r.due[0].After(time.Now()) {
		r.due, r.rung = r.due[1:], append(r.rung, time.Now())
	}
	if len(r.due) == 0 {
		return actor.Idle
	}
	return time.Until(r.due[0])
}

func (*reminder) Finish([]time.Duration) {}

func TestReceiveIsCalledWhenItAsked(t *testing.T) {
	seconds := rapid.Map(rapid.IntRange(0, 5), func(n int) time.Duration { return time.Duration(n) * time.Second })
	rapid.Check(t, func(t *rapid.T) {
		steps := rapid.SliceOf(rapid.SliceOfN(seconds, 2, 2)).Draw(t, "pauses and waits")
		rapid.SyncTest(t, func(t *rapid.T) {
			r := &reminder{}
			a := actor.Start(r, 4)
			var want []time.Time
			for _, step := range steps {
				time.Sleep(step[0])
				want = append(want, time.Now().Add(step[1]))
				if err := a.Tell(t.Context(), step[1]); err != nil {
					t.Error(err)
				}
			}
			time.Sleep(time.Minute)
			<-a.Stop()
			if slices.SortFunc(want, time.Time.Compare); !slices.EqualFunc(r.rung, want, time.Time.Equal) {
				t.Fatalf("rang at %v, want %v", r.rung, want)
			}
		})
	})
}

type busy struct{ started chan struct{} }

func (b busy) Receive(batch []int) time.Duration {
	if len(batch) > 0 {
		close(b.started)
	}
	return 0
}

func (b busy) Finish([]int) {}

func TestActorThatNeverRestsCanBeStopped(t *testing.T) {
	b := busy{make(chan struct{})}
	a := actor.Start(b, 1)
	if err := a.TryTell(1); err != nil {
		t.Fatal(err)
	}
	<-b.started
	select {
	case <-a.Stop():
	case <-time.After(time.Minute):
		t.Fatal("G4: it did not stop")
	}
}
