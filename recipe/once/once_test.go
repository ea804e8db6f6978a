package once_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/recipe/once"
	"github.com/quorate/quorate/rwlock"
)

const (
	lease = 2 * time.Second
	// moment is enough for calls to get in line.
	moment = 50 * time.Millisecond
)

type work = func(context.Context) ([]byte, error)

type outcome struct {
	result string
	err    error
}

func run(t *testing.T, test func(*testing.T, *site.Site)) {
	t.Helper()
	t.Parallel()
	site.Run(t, site.Options{Lease: lease}, test)
}

func returns(result string) work {
	return func(context.Context) ([]byte, error) { return []byte(result), nil }
}

// start calls Do in the background, and gives it a moment.
func start(ctx context.Context, p *site.Process, keep time.Duration, fn work) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		result, err := once.Do(ctx, p.Group, "job", keep, fn)
		done <- outcome{result: string(result), err: err}
	}()
	time.Sleep(moment)
	return done
}

func wantResult(t *testing.T, call <-chan outcome, want string) {
	t.Helper()
	site.Equal(t, "the outcome", site.Receive(t, "Do returns", call), outcome{result: want})
}

// Checks: once/runner-reads-the-round
func TestO1OneRunsAndAllGetItsResult(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		longest := strings.Repeat("\xff |", latch.MaxResult)[:latch.MaxResult]
		var runs atomic.Int32
		finish := make(chan struct{})
		fn := func(context.Context) ([]byte, error) {
			runs.Add(1)
			<-finish
			return []byte(longest), nil
		}
		var calls []<-chan outcome
		for range 3 {
			p := s.Join()
			p.OnEveryLink((*proptest.Link).DropPushes)
			calls = append(calls, start(t.Context(), p, time.Hour, fn), start(t.Context(), p, time.Hour, fn))
		}
		close(finish)
		for _, call := range calls {
			wantResult(t, call, longest)
		}
		site.Equal(t, "runs", runs.Load(), 1)
	})
}

// Checks: latch/result-expires
func TestO1KeepCountsFromTheResultAndIsNotExtended(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		p := s.Join()
		slow := func(context.Context) ([]byte, error) {
			time.Sleep(2 * time.Second)
			return []byte("first"), nil
		}
		wantResult(t, start(t.Context(), p, time.Second, slow), "first")
		for range 4 {
			time.Sleep(200*time.Millisecond - moment)
			wantResult(t, start(t.Context(), p, latch.Forever, returns("too early")), "first")
		}
		time.Sleep(250 * time.Millisecond)
		wantResult(t, start(t.Context(), p, latch.Forever, returns("")), "")
		p.Leave()
		time.Sleep(30 * lease) // past the latch's own TTL
		wantResult(t, start(t.Context(), s.Join(), time.Second, returns("again")), "")
	})
}

func TestO2WaitersGetTheErrorAndTheNextCallRunsAgain(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		p := s.Join()
		errDown := errors.New(`the "bank" is down`)
		finish := make(chan struct{})
		runner := start(t.Context(), p, time.Hour, func(context.Context) ([]byte, error) {
			<-finish
			return nil, errDown
		})
		waiters := []<-chan outcome{
			start(t.Context(), p, time.Hour, returns("a waiter ran")),
			start(t.Context(), s.Join(), time.Hour, returns("a waiter ran")),
		}
		close(finish)
		site.WantError(t, (<-runner).err, errDown)
		for _, waiter := range waiters {
			err := (<-waiter).err
			site.WantError(t, err, once.ErrFailed)
			site.WantErrorText(t, err, errDown.Error())
		}
		tooLong := start(t.Context(), p, time.Hour, returns(strings.Repeat("x", latch.MaxResult+1)))
		err := (<-tooLong).err
		site.WantError(t, err, node.ErrConfig)
		site.WantErrorText(t, err, `once "`)
		wantResult(t, start(t.Context(), p, time.Hour, returns("up")), "up")
	})
}

func TestO2LongErrorIsCutBetweenCharacters(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		finish := make(chan struct{})
		runner := start(t.Context(), s.Join(), time.Hour, func(context.Context) ([]byte, error) {
			<-finish
			return nil, errors.New(strings.Repeat("é", latch.MaxResult))
		})
		waiter := start(t.Context(), s.Join(), time.Hour, returns("a waiter ran"))
		close(finish)
		<-runner
		err := (<-waiter).err
		site.WantError(t, err, once.ErrFailed)
		site.Equal(t, "it ends with a whole character and a mark", strings.HasSuffix(err.Error(), "é..."), true)
	})
}

func TestO3WaiterTakesOverFromARunnerThatLosesItsLease(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		tokens := make(chan uint64, 2)
		noteToken := func(ctx context.Context) error {
			held, _ := rwlock.FromContext(ctx)
			token, err := held.Token(ctx)
			tokens <- token
			return err
		}
		p := s.Join()
		runner := start(t.Context(), p, time.Hour, func(ctx context.Context) ([]byte, error) {
			err := noteToken(ctx)
			<-ctx.Done()
			return []byte("stale"), err
		})
		waiter := start(t.Context(), s.Join(), time.Hour, func(ctx context.Context) ([]byte, error) {
			return []byte("fresh"), noteToken(ctx)
		})
		p.OnEveryLink((*proptest.Link).Cut)
		wantResult(t, waiter, "fresh")
		site.WantError(t, (<-runner).err, rwlock.ErrLost)
		first := <-tokens
		site.Equal(t, "the second token is higher", <-tokens > first, true)
		p.Heal()
		wantResult(t, start(t.Context(), p, time.Hour, returns("again")), "fresh")
	})
}

func TestO3WaiterTakesOverFromARunnerThatGivesUp(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		p := s.Join()
		runner := start(site.Within(t, time.Second), p, time.Hour, func(ctx context.Context) ([]byte, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		waiter := start(t.Context(), p, time.Hour, returns("done"))
		site.WantError(t, (<-runner).err, context.DeadlineExceeded)
		wantResult(t, waiter, "done")
	})
}

func TestO1WorkThatOutlastsItsContextIsRecorded(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		p := s.Join()
		wantResult(t, start(site.Within(t, time.Second), p, time.Hour, func(ctx context.Context) ([]byte, error) {
			<-ctx.Done()
			return []byte("late"), nil
		}), "late")
		wantResult(t, start(t.Context(), p, time.Hour, returns("again")), "late")
	})
}

func TestNamesAreItsOwnAndArgumentsAreChecked(t *testing.T) {
	run(t, func(t *testing.T, s *site.Site) {
		ctx := site.Context(t)
		g := s.Join().Group
		name := strings.Repeat("n", 1024)
		site.Value(rwlock.New(g, name).Lock(ctx))(t)
		site.Value(latch.New(ctx, g, name, 2))(t)
		_, err := once.Do(ctx, g, name, time.Hour, func(ctx context.Context) ([]byte, error) {
			return once.Do(ctx, g, name, time.Hour, returns("nested"))
		})
		site.WantError(t, err, rwlock.ErrAlreadyHeld)

		for _, err := range []error{
			site.ErrorOf(once.Do(ctx, g, "", time.Hour, returns(""))),
			site.ErrorOf(once.Do(ctx, g, name+"n", time.Hour, returns(""))),
			site.ErrorOf(once.Do(ctx, g, name, 0, returns(""))),
			site.ErrorOf(once.Do(ctx, g, name, time.Hour, nil)),
			site.ErrorOf(once.Do(ctx, nil, name, time.Hour, returns(""))),
		} {
			site.WantError(t, err, node.ErrConfig)
		}
	})
}
