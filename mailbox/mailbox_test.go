package mailbox_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/mailbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAgainstASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity := rapid.IntRange(1, 4).Draw(t, "capacity")
		box := mailbox.New[int](capacity)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		var queued, batch, batchCopy []int
		next, closed, closeIsNews := 0, false, false

		put := func(send func(int) error, whenFull error) func(*rapid.T) {
			return func(t *rapid.T) {
				next++
				var want error
				switch {
				case closed:
					want = mailbox.ErrClosed
				case len(queued) == capacity:
					want = whenFull
				default:
					queued = append(queued, next)
				}
				if err := send(next); !errors.Is(err, want) {
					t.Fatalf("got %v, want %v", err, want)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"try": put(box.TryPut, mailbox.ErrFull),
			"put": put(func(n int) error { return box.Put(ended, n) }, context.Canceled),
			"drain": func(t *rapid.T) {
				select {
				case <-box.Ready():
				default:
					if len(queued) > 0 || closeIsNews {
						t.Fatal("the receiver was not woken")
					}
				}
				var open bool
				if batch, open = box.Drain(batch); !slices.Equal(batch, queued) || open == closed {
					t.Fatalf("drained %v (open: %v), want %v", batch, open, queued)
				}
				batchCopy, queued, closeIsNews = queued, nil, false
			},
			"close": func(t *rapid.T) {
				if rapid.IntRange(0, 9).Draw(t, "now") == 9 {
					box.Close()
					closed, closeIsNews = true, true
				}
			},
			"": func(t *rapid.T) {
				if !slices.Equal(batch, batchCopy) {
					t.Fatalf("the batch %v has become %v in the receiver's hands", batchCopy, batch)
				}
			},
		})
	})
}

func TestPutWaitsForRoom(t *testing.T) {
	for name, c := range map[string]struct {
		event func(*mailbox.Mailbox[string])
		err   error
		left  []string
	}{
		"drain":    {func(box *mailbox.Mailbox[string]) { box.Drain(nil) }, nil, []string{"second"}},
		"close":    {(*mailbox.Mailbox[string]).Close, mailbox.ErrClosed, []string{"first"}},
		"deadline": {func(*mailbox.Mailbox[string]) {}, context.DeadlineExceeded, []string{"first"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				box, result := mailbox.New[string](1), make(chan error, 1)
				go func() { result <- errors.Join(box.Put(ctx, "first"), box.Put(ctx, "second")) }()
				if synctest.Wait(); len(result) > 0 {
					t.Fatalf("Put on a full mailbox returned %v", <-result)
				}
				c.event(box)
				err := <-result
				if left, _ := box.Drain(nil); !errors.Is(err, c.err) || !slices.Equal(left, c.left) {
					t.Fatalf("got %v and %q, want %v and %q", err, left, c.err, c.left)
				}
			})
		})
	}
}

func TestEveryAcceptedMessageArrivesInOrder(t *testing.T) {
	type message struct{ sender, number int }
	const senders, capacity, closeAfter = 8, 3, 2000
	synctest.Test(t, func(t *testing.T) {
		box := mailbox.New[message](capacity)
		var accepted, received [senders]int
		var wg sync.WaitGroup
		for i := range senders {
			wg.Go(func() {
				for box.Put(t.Context(), message{i, accepted[i]}) == nil {
					accepted[i]++
				}
			})
		}
		var batch []message
		for total, open := 0, true; open; total += len(batch) {
			if total > closeAfter {
				box.Close()
			}
			<-box.Ready()
			if batch, open = box.Drain(batch); len(batch) > capacity {
				t.Errorf("a batch of %d", len(batch))
			}
			for _, m := range batch {
				if m.number != received[m.sender] {
					t.Errorf("got %v after %d messages of that sender", m, received[m.sender])
				}
				received[m.sender]++
			}
		}
		if wg.Wait(); accepted != received {
			t.Errorf("accepted %v, received %v", accepted, received)
		}
	})
}

func TestDrainLetsGoOfSpentMessages(t *testing.T) {
	spent := []*int{new(1)}
	mailbox.New[*int](1).Drain(spent)
	if spent[0] != nil {
		t.Fatal("the mailbox keeps a spent message from the garbage collector")
	}
}
