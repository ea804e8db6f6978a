package properties

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/proptest"
)

const (
	// pollTime is ample for a poll and its read, once the faults are over.
	pollTime = 3 * time.Second
	// pushTime is ample for a push and its read, and mostly too short for a poll.
	pushTime = 50 * time.Millisecond
)

// wakingProperty checks A2 for handles that never call Wait, and that no keep-alive helps.
// Groups join some latches during the faults. Of one that opens meanwhile they must learn
// soon after. On the others their watches must be back by then, so that a push wakes them.
func wakingProperty(r *proptest.Run) {
	parties := newParties(r)
	var latches []*watchedLatch
	var faulty sync.WaitGroup
	during := func(step func()) {
		pause := drawPause(r.Rapid, 3*lease)
		faulty.Add(1)
		r.Go(func() {
			defer faulty.Done()
			sleep(r.Context(), pause)
			step()
		})
	}
	for i := range 1 + below(r.Rapid, 3) {
		l := &watchedLatch{run: r, name: latchName + strconv.Itoa(i), opensEarly: oneIn(r.Rapid, 2)}
		latches = append(latches, l)
		for _, p := range parties {
			if !oneIn(r.Rapid, 4) {
				during(func() { l.watch(p) })
			}
		}
		if l.opensEarly {
			opener := oneOf(r.Rapid, parties...)
			during(func() { l.open(opener) })
		}
	}
	faulty.Wait()
	awaitNothing(r, func() []string { return outOfService(r, parties[0].caller("").group) })
	sleep(r.Context(), pollTime)

	for _, l := range latches {
		if !l.opensEarly {
			l.open(parties[0])
			sleep(r.Context(), pushTime)
		}
		stopIfFailed(r)
		l.checkAllWoke()
	}
}

type watchedLatch struct {
	run        *proptest.Run
	name       string
	opensEarly bool

	mu      sync.Mutex
	handles []handle
}

func (l *watchedLatch) join(p *party) (h handle) {
	for h.latch == nil {
		h.caller = p.caller("watcher")
		_ = h.caller.call(l.run.Context(), "New", never, func(ctx context.Context) (err error) {
			h.latch, err = latch.New(ctx, h.caller.group, l.name, 1, latch.WithTTL(latch.Forever))
			return err
		})
	}
	return h
}

func (l *watchedLatch) watch(p *party) {
	h := l.join(p)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handles = append(l.handles, h)
}

func (l *watchedLatch) open(p *party) {
	for {
		h := l.join(p)
		arrive := func(ctx context.Context) error { return h.latch.Arrive(ctx, ids[0]) }
		if err := h.caller.call(l.run.Context(), "Arrive", never, arrive); err == nil {
			return
		}
	}
}

func (l *watchedLatch) checkAllWoke() {
	for _, h := range l.handles {
		if !closed(h.latch.Done()) && !closed(h.caller.closing) {
			l.run.Fatalf("A2: %s has not woken on %s: %v", h.caller.name, l.name, h.latch.Err())
		}
	}
}
