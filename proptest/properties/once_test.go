package properties

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/recipe/once"
	"github.com/quorate/quorate/rwlock"
)

var errWorkFailed = errors.New("the work failed")

// onceProperty checks that a result is some run's, and the only one within keep (O1, A8), that
// failures reach waiters (O2), and that somebody gets the work done (O3).
func onceProperty(r *proptest.Run) {
	parties := startParties(r)
	checker := &onceChecker{run: r, keep: oneOf(r.Rapid, latch.Forever, time.Hour, 2*lease)}
	for worker := range len(parties) + 2 {
		turns := drawList(r.Rapid, 3, drawTurn)
		fails := oneIn(r.Rapid, 3)
		r.Go(func() {
			for _, t := range turns {
				sleep(r.Context(), t.after)
				c := parties[worker%len(parties)].caller(fmt.Sprint("worker ", worker))
				_ = checker.do(c, t, fails)
			}
		})
	}
	r.Wait()
	<-r.Healed()
	for checker.do(parties[0].caller("at last"), turn{timeout: never}, false) != nil {
		sleep(r.Context(), lease/10)
	}
}

// A onceChecker watches the runs of one name. A run's result is its index.
type onceChecker struct {
	run  *proptest.Run
	keep time.Duration

	mu   sync.Mutex
	runs []*onceRun
}

type onceRun struct {
	lease     *rwlock.Lease
	succeeded time.Time // or zero
	returned  time.Time // when a call first got its result, or zero
}

func (checker *onceChecker) do(c caller, t turn, fails bool) error {
	work := func(ctx context.Context) ([]byte, error) {
		index := checker.begin(ctx)
		if !sleep(ctx, t.hold/4) {
			return nil, ctx.Err()
		}
		if fails {
			return nil, errWorkFailed
		}
		checker.succeed(index)
		return []byte(strconv.Itoa(index)), nil
	}
	// The deadline is not the caller's to check, since a runner records its result past it.
	ctx := c.run.Context()
	if t.timeout != never {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.timeout)
		defer cancel()
	}
	return c.call(ctx, "once.Do", never, func(ctx context.Context) error {
		result, err := once.Do(ctx, c.group, "job", checker.keep, work)
		if errors.Is(err, once.ErrFailed) && !strings.Contains(err.Error(), errWorkFailed.Error()) {
			c.run.Errorf("O2: %s got %q", c.name, err)
		}
		if err == nil {
			checker.returned(string(result))
		}
		return err
	}, errWorkFailed, once.ErrFailed, rwlock.ErrLost)
}

// surelyKept reports whether a run's result, if it was recorded, cannot have expired by
// the given time. The nodes' clocks may be a lease apart.
func (checker *onceChecker) surelyKept(run *onceRun, at time.Time) bool {
	return at.Sub(run.succeeded) < checker.keep-lease
}

func (checker *onceChecker) begin(ctx context.Context) (index int) {
	checker.mu.Lock()
	defer checker.mu.Unlock()
	held, _ := rwlock.FromContext(ctx)
	for i, earlier := range checker.runs {
		if held.Err() == nil && earlier.lease.Err() == nil {
			checker.run.Errorf("O1: a run begins while run %d has its lease", i)
		}
	}
	checker.runs = append(checker.runs, &onceRun{lease: held})
	return len(checker.runs) - 1
}

func (checker *onceChecker) succeed(index int) {
	checker.mu.Lock()
	defer checker.mu.Unlock()
	checker.runs[index].succeeded = time.Now()
}

func (checker *onceChecker) returned(result string) {
	checker.mu.Lock()
	defer checker.mu.Unlock()
	index, err := strconv.Atoi(result)
	if err != nil || checker.runs[index].succeeded.IsZero() {
		checker.run.Errorf("O1: %q is the result of no run", result)
		return
	}
	run := checker.runs[index]
	if run.returned.IsZero() {
		run.returned = time.Now()
	}
	for i, other := range checker.runs {
		if i == index || other.returned.IsZero() {
			continue
		}
		if checker.surelyKept(other, run.returned) && checker.surelyKept(run, other.returned) {
			checker.run.Errorf("O1: the results of runs %d and %d were both returned within keep", i, index)
		}
	}
}
