package properties

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/recipe/semaphore"
	"github.com/quorate/quorate/rwlock"
)

// A turn is one call of a recipe, and how long its caller holds what it gets.
type turn struct {
	after, timeout, hold time.Duration
}

func drawTurn(t *rapid.T) turn {
	return turn{after: drawPause(t, lease/2), timeout: drawTimeout(t), hold: drawPause(t, lease)}
}

// semaphoreProperty checks that the live leases never outnumber the permits, also when
// clients disagree on those (S1), and that every waiter is served and no permit is lost (S2).
func semaphoreProperty(r *proptest.Run) {
	parties := startParties(r)
	checker := &permitChecker{run: r, permits: oneOf(r.Rapid, 2, 2, 1, 3)}
	for worker := range len(parties) + checker.permits {
		permits := max(1, checker.permits-oneOf(r.Rapid, 0, 0, 0, 1))
		try := oneIn(r.Rapid, 4)
		turns := drawList(r.Rapid, 3, drawTurn)
		r.Go(func() {
			for _, t := range turns {
				sleep(r.Context(), t.after)
				c := parties[worker%len(parties)].caller(fmt.Sprint("worker ", worker))
				permit := checker.acquire(c, permits, try, t.timeout)
				if permit != nil {
					sleep(permit.Context(), t.hold)
					_ = c.call(r.Context(), "Unlock", never, permit.Unlock, rwlock.ErrLost, node.ErrNoQuorum)
				}
			}
		})
	}
	r.Wait()
	<-r.Healed()
	for range checker.permits {
		checker.acquire(parties[0].caller("at last"), checker.permits, false, never)
	}
}

// A permitChecker watches the leases of one semaphore.
type permitChecker struct {
	run     *proptest.Run
	permits int // the most that any client asks for

	mu     sync.Mutex
	leases []*rwlock.Lease
}

// acquire returns nil if the call failed for a good reason.
func (checker *permitChecker) acquire(c caller, permits int, try bool, timeout time.Duration) (permit *rwlock.Lease) {
	pool := semaphore.New(c.group, "pool", permits)
	method := pool.Acquire
	var allowed []error
	if try {
		method = pool.TryAcquire
		allowed = []error{rwlock.ErrBusy, node.ErrNoQuorum}
	}
	what := fmt.Sprintf("acquire one of %d (try: %t)", permits, try)
	_ = c.call(c.run.Context(), what, timeout, func(ctx context.Context) (err error) {
		permit, err = method(ctx)
		if err == nil {
			checker.enter(permit)
		}
		return err
	}, allowed...)
	return permit
}

// enter checks S1. A lease never comes back to life, so one too many shows when it begins.
func (checker *permitChecker) enter(permit *rwlock.Lease) {
	checker.mu.Lock()
	defer checker.mu.Unlock()
	hasEnded := func(l *rwlock.Lease) bool { return l.Err() != nil }
	checker.leases = slices.DeleteFunc(append(checker.leases, permit), hasEnded)
	if len(checker.leases) > checker.permits {
		checker.run.Errorf("S1: %d leases are live, on %d permits", len(checker.leases), checker.permits)
	}
}
