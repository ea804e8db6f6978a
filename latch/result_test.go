package latch_test

import (
	"context"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

func (s *fixture) resolvedTo(want string, handles ...*latch.Latch) {
	s.T.Helper()
	s.opens(handles...)
	for _, l := range handles {
		result, ok := l.Result()
		site.Equal(s.T, "it has a result", ok, true)
		site.Equal(s.T, "the result", string(result), want)
	}
}

// Checks: latch/first-result-stays
func TestA8AllWaitersGetTheFirstResult(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		deaf := s.join()
		deaf.OnEveryLink((*proptest.Link).DropPushes)
		late := deaf.create("answer", 1)
		rival := deaf.attach("answer")
		waiter := s.join().attach("answer")
		first := s.join().attach("answer")
		site.Must(t, first.Resolve(s.ctx, []byte("first")))
		site.Must(t, rival.Resolve(s.ctx, []byte("second")))
		s.resolvedTo("first", first, rival, waiter, late, s.join().attach("answer"))
		site.Equal(t, "arrived", s.inspect(first).Arrived, 1)

		next := s.reset(first)
		site.Must(t, next.CountDown(s.ctx))
		site.Must(t, next.Resolve(s.ctx, []byte("too late")))
		_, ok := next.Result()
		site.Equal(t, "a plain count-down leaves a result", ok, false)
	})
}

func TestA8ResultThatIsKeptForATimeGoesWithItsLatch(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		deaf, p := s.join(), s.join()
		deaf.OnEveryLink((*proptest.Link).DropPushes)
		late := deaf.create("answer", 1)
		site.Must(t, p.attach("answer").ResolveFor(s.ctx, []byte("brief"), 10*time.Millisecond))
		time.Sleep(20 * time.Millisecond)
		site.Equal(t, "listed", len(p.list()), 0)
		site.WantError(t, site.ErrorOf(latch.Attach(s.ctx, p.Group, "answer")), latch.ErrNotFound)
		s.pending(1, p.create("answer", 1))
		s.resolvedTo("brief", late)
	})
}

func TestResolveRefusesWhatCannotTakeAResult(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		one := p.create("one", 1)
		site.WantError(t, p.create("two", 2).Resolve(s.ctx, nil), node.ErrConfig)
		site.WantError(t, p.createNamed("named", []string{"a"}).Resolve(s.ctx, nil), node.ErrConfig)
		site.WantError(t, one.Resolve(s.ctx, make([]byte, latch.MaxResult+1)), node.ErrConfig)
		site.WantError(t, one.ResolveFor(s.ctx, nil, 0), node.ErrConfig)
		site.Must(t, one.Abort(s.ctx, "no"))
		site.WantError(t, one.Resolve(s.ctx, nil), latch.ErrAborted)
	})
}

// follow returns a function that checks the next thing that Progress yields.
func (s *fixture) follow(ctx context.Context, l *latch.Latch) (next func(want string)) {
	pull, stop := iter.Pull2(l.Progress(ctx))
	s.T.Cleanup(stop)
	return func(want string) {
		s.T.Helper()
		info, err, more := pull()
		got := fmt.Sprintf("%d of %d", info.Arrived, info.Count)
		switch {
		case !more:
			got = "the end"
		case err != nil:
			got = "an error"
		case info.Open:
			got += ", open"
		case info.Err != nil:
			got += fmt.Sprintf(", %v %s", kindOf(info.Err), info.Reason)
		}
		site.Equal(s.T, "progress", got, want)
	}
}

func TestA9ProgressFollowsARoundToItsOutcome(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		worker := s.join().createOpen("job")
		watcher := p.attach("job")
		s.arrive(worker, "a")
		next := s.follow(s.ctx, watcher)
		next("1 of -1")
		s.arrive(worker, "b")
		next("2 of -1")
		time.Sleep(100 * time.Millisecond)
		site.Must(t, worker.Expect(s.ctx, 2))
		next("2 of 2, open")
		next("the end")

		worker = s.reset(worker)
		watcher = p.attach("job")
		next = s.follow(s.ctx, watcher)
		next("0 of -1")
		site.Must(t, worker.Expect(s.ctx, 3))
		next("0 of 3")
		s.arrive(worker, "a")
		site.Must(t, worker.Abort(s.ctx, "disk full"))
		site.Equal(t, "the reason", s.inspect(worker).Reason, "disk full")
		site.Receive(t, "the abort", watcher.Failed()) // a poll may have shown the arrival alone
		next("1 of 3, aborted disk full")
		next("the end")
	})
}

func TestA9ProgressEndsWithItsContextOrHandle(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		l := s.join().create("job", 2)
		timed := s.follow(site.Within(t, time.Second), l)
		closed := s.follow(s.ctx, l)
		timed("0 of 2")
		closed("0 of 2")
		timed("an error")
		timed("the end")
		site.Must(t, l.Close())
		closed("an error")
		closed("the end")
	})
}

func ExampleLatch_Resolve() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	reply, err := latch.New(ctx, group, "build/7", 1)
	check(err)
	builder, err := latch.Attach(ctx, group, "build/7") // in another process
	check(err)
	check(builder.Resolve(ctx, []byte("sha256:9f86")))

	check(reply.Wait(ctx))
	digest, _ := reply.Result()
	fmt.Printf("%s\n", digest)
	// Output: sha256:9f86
}

func ExampleLatch_Progress() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	job, err := latch.New(ctx, group, "job", 2)
	check(err)
	for info, err := range job.Progress(ctx) {
		check(err)
		check(info.Err) // such as an abort
		fmt.Println(info.Arrived, "of", info.Count)
		check(job.CountDown(ctx)) // the workers' part
	}
	// Output:
	// 0 of 2
	// 1 of 2
	// 2 of 2
}
