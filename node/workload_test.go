package node_test

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// awaitGrant waits until the nodes have granted a lock. Lock returns at a majority.
func awaitGrant(t *testing.T, s *site.Site, name string, nodes ...int) {
	t.Helper()
	for _, i := range nodes {
		site.Eventually(t, "the node grants the lock", func() error {
			queue := s.Admin(i).HGet(t.Context(), hashKey, "q:"+name).Val()
			return unless(queue != "" && !strings.HasPrefix(queue, "|"), "node %d has the queue %q", i, queue)
		})
	}
}

func awaitWaiter(t *testing.T, m *rwlock.RWLock) {
	t.Helper()
	site.Eventually(t, "somebody waits", func() error {
		info, err := m.Inspect(t.Context())
		return cmp.Or(err, unless(len(info.Waiters) > 0, "nobody waits: %+v", info))
	})
}

func wantCount(t *testing.T, l *latch.Latch, want int) {
	t.Helper()
	got := site.Value(l.Count(site.Context(t)))(t)
	if got != want {
		t.Fatalf("A3: Count is %d, want %d", got, want)
	}
}

func cycle(ctx context.Context, m *rwlock.RWLock) error {
	return m.Do(ctx, func(context.Context) error { return nil })
}

// usable takes a lock and opens a latch, both of the given name.
func usable(ctx context.Context, g *node.Group, name string) error {
	if err := cycle(ctx, rwlock.New(g, name)); err != nil {
		return err
	}
	l, err := latch.New(ctx, g, name, 1)
	if err != nil {
		return err
	}
	if err := l.CountDown(ctx); err != nil {
		return err
	}
	return l.Wait(ctx)
}

// A workInProgress is what a fault must not harm: a write lease, and a
// latch of four with two arrivals.
type workInProgress struct {
	held  *rwlock.Lease
	token uint64
	latch *latch.Latch // nil in a startQuietWork
}

const workName = "work in progress"

func startWork(t *testing.T, g *node.Group) *workInProgress {
	t.Helper()
	ctx := site.Context(t)
	work := &workInProgress{held: site.Value(rwlock.New(g, workName).Lock(ctx))(t)}
	work.token = site.Value(work.held.Token(ctx))(t)
	work.latch = site.Value(latch.New(ctx, g, workName, 4, latch.WithTTL(time.Hour)))(t)
	site.Must(t, work.latch.Arrive(ctx, "a"))
	site.Must(t, work.latch.Arrive(ctx, "b"))
	return work
}

// finish checks, through another group, that nothing was lost, and finishes the work.
func (work *workInProgress) finish(t *testing.T, rival *node.Group) {
	t.Helper()
	ctx := site.Context(t)
	m := rwlock.New(rival, workName)
	wantError(t, despiteStalls(func() error { return site.ErrorOf(m.TryLock(ctx)) }), rwlock.ErrBusy)
	site.Must(t, work.held.Unlock(ctx))
	next := site.Value(m.Lock(ctx))(t)
	token := site.Value(next.Token(ctx))(t)
	if token <= work.token {
		t.Errorf("L6: token %d follows %d", token, work.token)
	}
	site.Must(t, next.Unlock(ctx))
	work.finishLatch(t, rival)
}

func (work *workInProgress) finishLatch(t *testing.T, rival *node.Group) {
	t.Helper()
	ctx := site.Context(t)
	l := site.Value(latch.Attach(ctx, rival, workName))(t)
	wantCount(t, l, 2)
	site.Must(t, l.Arrive(ctx, "a"))
	site.Must(t, l.Arrive(ctx, "c"))
	wantCount(t, l, 1)
	waiter := cmp.Or(work.latch, l)
	select {
	case <-waiter.Done():
		t.Fatal("A1: the latch opened early")
	default:
	}
	site.Must(t, l.Arrive(ctx, "d"))
	site.Must(t, waiter.Wait(ctx))
}

// tryCycle takes a lock without waiting, and releases it.
func tryCycle(ctx context.Context, g *node.Group, name string) error {
	held, err := rwlock.New(g, name).TryLock(ctx)
	if err != nil {
		return err
	}
	return held.Unlock(ctx)
}

// forEachName calls do concurrently with the names "0" to count-1.
func forEachName(t *testing.T, count int, do func(name string) error) {
	t.Helper()
	var results []func() error
	for i := range count {
		results = append(results, background(t, func() error { return do(strconv.Itoa(i)) }))
	}
	for _, result := range results {
		site.Must(t, result())
	}
}

// startLatches makes latches of two with one arrival each, and closes their handles.
func startLatches(t *testing.T, g *node.Group, count int, ttl time.Duration) {
	t.Helper()
	ctx := site.Context(t)
	forEachName(t, count, func(name string) error {
		l, err := latch.New(ctx, g, name, 2, latch.WithTTL(ttl))
		if err != nil {
			return err
		}
		defer l.Close()
		return l.Arrive(ctx, "first")
	})
}

// wantLatches requires that the latches of startLatches are as it left them.
func wantLatches(t *testing.T, g *node.Group, count int) {
	t.Helper()
	ctx := site.Context(t)
	forEachName(t, count, func(name string) error {
		l, err := latch.Attach(ctx, g, name)
		if err != nil {
			return err
		}
		defer l.Close()
		left, err := l.Count(ctx)
		if err != nil {
			return err
		}
		return unless(left == 1, "latch %s has %d left, want 1", name, left)
	})
}

// startQuietWork is startWork without a handle on its latch, whose polls would take up
// most of a long simulation.
func startQuietWork(t *testing.T, g *node.Group) *workInProgress {
	t.Helper()
	work := startWork(t, g)
	site.Must(t, work.latch.Close())
	work.latch = nil
	return work
}
