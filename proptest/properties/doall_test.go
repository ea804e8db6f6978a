package properties

import (
	"context"
	"fmt"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// doAllProperty checks that DoAll never deadlocks, and that its function runs once at
// most, alone on every lock, and with a context that ends with any of the leases (L11).
func doAllProperty(r *proptest.Run) {
	parties := startParties(r)
	checkers := newLockCheckers(r, 3)
	for worker := range len(parties) + 1 {
		turns := drawList(r.Rapid, 3, drawTurn)
		wanted := drawList(r.Rapid, 4, func(t *rapid.T) *lockChecker { return oneOf(t, checkers...) })
		r.Go(func() {
			for _, t := range turns {
				sleep(r.Context(), t.after)
				doAll(parties[worker%len(parties)].caller(fmt.Sprint("worker ", worker)), wanted, t)
			}
		})
	}
	finishVisits(r, parties, checkers)
}

func doAll(c caller, checkers []*lockChecker, t turn) {
	var names []string
	var locks []*rwlock.RWLock
	for _, checker := range checkers {
		names = append(names, checker.name)
		locks = append(locks, rwlock.New(c.group, checker.name))
	}
	runs := 0
	work := func(ctx context.Context) error {
		runs++
		leases := map[*lockChecker]*rwlock.Lease{}
		for i, checker := range checkers {
			leases[checker], _ = locks[i].FromContext(ctx)
		}
		for checker, l := range leases {
			checker.enter(c.name, l, true, nil)
		}
		sleep(ctx, t.hold)
		for checker, l := range leases {
			if l.Err() != nil && ctx.Err() == nil {
				c.run.Errorf("L11: %s: the context outlives the lease on %s", c.name, checker.name)
			}
		}
		return nil
	}
	err := c.call(c.run.Context(), fmt.Sprint("DoAll ", names), t.timeout, func(ctx context.Context) error {
		return rwlock.DoAll(ctx, work, locks...)
	}, rwlock.ErrLost)
	claimsToHaveRun := err == nil || isAny(err, rwlock.ErrLost)
	if runs > 1 || claimsToHaveRun != (runs == 1) {
		c.run.Errorf("L11: %s: DoAll ran its function %d times, and returned %v", c.name, runs, err)
	}
}
