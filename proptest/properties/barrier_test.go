package properties

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/proptest"
)

// A stage is one party's plan for one round of a barrier.
type stage struct {
	work, timeout time.Duration
	crash         bool // whether it drops its handle after a failed attempt
}

// barrierProperty checks that nobody passes a round before all have reached it
// (A1), and that all pass every round (A2, A6), although parties give up, lose
// their handles and come back (A4, A5).
func barrierProperty(r *proptest.Run) {
	parties := startParties(r)
	b := &barrier{run: r, named: oneIn(r.Rapid, 2), reached: make([]atomic.Uint64, len(parties))}
	rounds := 1 + below(r.Rapid, 5)
	for _, p := range parties {
		stages := make([]stage, rounds)
		for i := range stages {
			stages[i] = stage{work: drawPause(r.Rapid, lease), timeout: drawTimeout(r.Rapid), crash: oneIn(r.Rapid, 2)}
		}
		r.Go(func() {
			var h handle
			for number, s := range stages {
				sleep(r.Context(), s.work)
				h = b.pass(p, h, uint64(number), s)
			}
		})
	}
}

type barrier struct {
	run     *proptest.Run
	named   bool
	reached []atomic.Uint64 // how many rounds each party has begun
}

// pass returns a handle on the round after the given one.
func (b *barrier) pass(p *party, h handle, number uint64, s stage) handle {
	for timeout := s.timeout; ; timeout = never {
		if h.latch == nil || closed(h.caller.closing) {
			h = b.join(p)
		}
		if h.latch.Round() != number {
			break
		}
		b.reached[p.client].Store(number + 1)
		err := h.caller.call(b.run.Context(), "ArriveAndWait", timeout, func(ctx context.Context) error {
			next, err := h.latch.ArriveAndWait(ctx, ids[p.client])
			if err == nil {
				h.latch = next
			}
			return err
		})
		if err == nil {
			break
		}
		if s.crash {
			_ = h.latch.Close() // its group may be closed already
			h.latch = nil
		}
	}
	if got := h.latch.Round(); got != number+1 {
		b.run.Fatalf("A6: %s went from round %d to round %d", h.caller.name, number, got)
	}
	for client := range b.reached {
		if b.reached[client].Load() <= number {
			b.run.Fatalf("A1: %s passed round %d before client %d reached it", h.caller.name, number, client)
		}
	}
	return h
}

func (b *barrier) join(p *party) (h handle) {
	for h.latch == nil {
		h.caller = p.caller("party")
		_ = h.caller.call(b.run.Context(), "New", never, func(ctx context.Context) (err error) {
			if b.named {
				h.latch, err = latch.NewNamed(ctx, h.caller.group, latchName, ids[:len(b.reached)], latch.WithTTL(latch.Forever))
			} else {
				h.latch, err = latch.New(ctx, h.caller.group, latchName, len(b.reached), latch.WithTTL(time.Hour))
			}
			return err
		})
	}
	return h
}
