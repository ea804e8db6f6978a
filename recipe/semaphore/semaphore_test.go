package semaphore_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/recipe/semaphore"
	"github.com/quorate/quorate/rwlock"
)

const (
	lease = 3 * time.Second
	// promptly is many round trips, and less than any heartbeat.
	promptly = 50 * time.Millisecond
)

func run(t *testing.T, nodes int, test func(*testing.T, *site.Site)) {
	t.Helper()
	t.Parallel()
	site.Run(t, site.Options{Nodes: nodes, Lease: lease}, test)
}

func pool(p *site.Process, permits int) *semaphore.Semaphore {
	return semaphore.New(p.Group, "pool", permits)
}

func take(t *testing.T, s *semaphore.Semaphore, permits int) (leases []*rwlock.Lease) {
	t.Helper()
	for range permits {
		leases = append(leases, site.Value(s.Acquire(site.Context(t)))(t))
	}
	return leases
}

func wantBusy(t *testing.T, s *semaphore.Semaphore) {
	t.Helper()
	site.WantError(t, site.ErrorOf(s.TryAcquire(site.Context(t))), rwlock.ErrBusy)
}

// enqueue returns once a caller waits. The channel gets its permit.
func enqueue(t *testing.T, s *semaphore.Semaphore) <-chan *rwlock.Lease {
	acquired := make(chan *rwlock.Lease, 1)
	go func() {
		permit, err := s.Acquire(t.Context())
		if err == nil {
			acquired <- permit
		}
	}()
	time.Sleep(promptly)
	return acquired
}

func receiveWithin(t *testing.T, limit time.Duration, acquired <-chan *rwlock.Lease) *rwlock.Lease {
	t.Helper()
	select {
	case permit := <-acquired:
		return permit
	case <-time.After(limit):
		t.Fatalf("the waiter has no permit after %v", limit)
		return nil
	}
}

func TestS1ThreeMajoritiesShareTwoPermits(t *testing.T) {
	run(t, 3, func(t *testing.T, s *site.Site) {
		s.AwaitFullService()
		var held atomic.Int32
		var callers sync.WaitGroup
		for cut := range 3 {
			p := s.Join()
			p.Link(cut).Cut()
			ctx := site.Within(t, lease)
			callers.Go(func() {
				if _, err := pool(p, 2).Acquire(ctx); err == nil {
					held.Add(1)
				}
			})
		}
		callers.Wait()
		if held.Load() > 2 {
			t.Fatalf("%d callers hold 2 permits", held.Load())
		}
	})
}

func TestS1ClientsThatDisagreeKeepToTheLargerNumber(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		small := pool(s.Join(), 2)
		large := pool(s.Join(), 3)
		take(t, small, 2)
		wantBusy(t, small)
		take(t, large, 1)
		wantBusy(t, large)
	})
}

func TestS2WaitersAreServedInOrderByAnyPermit(t *testing.T) {
	for name, permits := range map[string]int{"few": 3, "more than a sample": 90} {
		t.Run(name, func(t *testing.T) {
			run(t, 1, func(t *testing.T, s *site.Site) {
				processes := []*site.Process{s.Join(), s.Join()}
				held := take(t, pool(processes[0], permits), permits)
				var waiters []<-chan *rwlock.Lease
				for i := range 3 {
					waiters = append(waiters, enqueue(t, pool(processes[i%2], permits)))
				}
				site.Must(t, held[1].Unlock(site.Context(t)))
				receiveWithin(t, promptly, waiters[0])
				site.NotYet(t, "the second waiter gets a permit", waiters[1])

				site.Must(t, held[0].Unlock(site.Context(t)))
				site.Must(t, held[2].Unlock(site.Context(t)))
				receiveWithin(t, promptly, waiters[1])
				receiveWithin(t, promptly, waiters[2])
			})
		})
	}
}

// Checks: semaphore/nobody-passes-the-queue
func TestS2NewcomerDoesNotPassASlowWaiter(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		near := pool(s.Join(), 1)
		far := s.Join()
		held := take(t, near, 1)
		first := enqueue(t, near)
		second := enqueue(t, pool(far, 1))
		far.Link(0).Delay(promptly, promptly)

		site.Must(t, held[0].Unlock(site.Context(t)))
		site.Must(t, receiveWithin(t, promptly, first).Unlock(site.Context(t)))
		wantBusy(t, near) // the permit is free, and the second has yet to hear that it is its turn
		receiveWithin(t, lease, second)
	})
}

func TestS2NobodyQueuesWhileMostPermitsAreFree(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		const permits = 100
		holder := s.Join()
		take(t, pool(holder, permits), permits/5)
		far := s.Join()
		far.Link(0).Delay(promptly, promptly)
		var callers sync.WaitGroup
		for range permits / 4 {
			callers.Go(func() {
				if _, err := pool(far, permits).Acquire(site.Context(t)); err != nil {
					t.Error(err)
				}
			})
		}
		queue := rwlock.New(holder.Group, "pool", rwlock.WithScope("semaphore"))
		for range 10 {
			time.Sleep(promptly)
			site.Equal(t, "somebody is in the queue", site.Value(queue.Busy(site.Context(t)))(t), false)
		}
		callers.Wait()
	})
}

func TestS2DeadWaitersCostAboutOneLease(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		alive := pool(s.Join(), 2)
		held := take(t, alive, 2)
		dying := []*site.Process{s.Join(), s.Join(), s.Join()}
		for _, p := range dying {
			enqueue(t, pool(p, 2))
		}
		last := enqueue(t, alive)
		for _, p := range dying {
			p.Crash()
		}
		site.Must(t, held[0].Unlock(site.Context(t)))
		receiveWithin(t, lease*3/2, last)
	})
}

func TestS2WaiterThatGivesUpDelaysNobody(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		other := pool(s.Join(), 2)
		held := take(t, other, 2)
		_, err := pool(s.Join(), 2).Acquire(site.Within(t, promptly))
		site.WantError(t, err, context.DeadlineExceeded)
		site.Must(t, held[0].Unlock(site.Context(t)))
		site.Value(other.Acquire(site.Within(t, promptly)))(t)
	})
}

func TestS3ScaleSimultaneousTriesGetEveryPermit(t *testing.T) {
	t.Parallel()
	permits := 50
	if os.Getenv("QUORATE_FULL_SCALE") != "" {
		permits = semaphore.MaxPermits
	}
	s := site.New(t, site.Options{Real: true})
	processes := []*site.Process{s.Join(), s.Join()}
	var tries sync.WaitGroup
	for i := range permits {
		tries.Go(func() {
			if _, err := pool(processes[i%2], permits).TryAcquire(site.Context(t)); err != nil {
				t.Error(err)
			}
		})
	}
	tries.Wait()
	wantBusy(t, pool(processes[0], permits))
}

func TestS3UsualPathTouchesOnePermitOfAThousand(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		take(t, pool(p, semaphore.MaxPermits), 1)
		var scopes []string
		for info, err := range rwlock.List(site.Context(t), p.Group) {
			scopes = append(scopes, site.Value(info.Scope, err)(t))
			site.Equal(t, "the name", info.Name, "pool")
		}
		if len(scopes) != 1 || !strings.HasPrefix(scopes[0], "semaphore/") {
			t.Fatalf("the locks in use have the scopes %q, want one permit's", scopes)
		}
	})
}

func TestNestedCallsTakeOtherPermitsUntilNoneIsLeft(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		depth := 0
		var nest func(context.Context) error
		nest = func(ctx context.Context) error {
			depth++
			return pool(p, 4).Do(ctx, nest)
		}
		site.WantError(t, pool(p, 4).Do(site.Context(t), nest), rwlock.ErrAlreadyHeld)
		site.Equal(t, "permits held at once", depth, 4)
	})
}

func TestOutageEndsTheWorkAndFailsOnlyTries(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		p := s.Join()
		err := pool(p, 2).Do(site.Context(t), func(ctx context.Context) error {
			p.OnEveryLink((*proptest.Link).Cut)
			<-ctx.Done()
			return nil
		})
		site.WantError(t, err, rwlock.ErrLost)
		site.WantError(t, site.ErrorOf(pool(p, 2).TryAcquire(site.Context(t))), node.ErrNoQuorum)
		waiter := enqueue(t, pool(p, 2))
		time.Sleep(lease)
		p.Heal()
		receiveWithin(t, 2*lease, waiter)
	})
}

func TestG3DeadlineInAnOutageSaysThatTheNodesAreSilent(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		for _, timeout := range []time.Duration{300 * time.Millisecond, time.Second, 2 * time.Second} {
			p := s.Join()
			p.OnEveryLink((*proptest.Link).Stall)
			_, err := pool(p, 5).Acquire(site.Within(t, timeout))
			site.WantError(t, err, context.DeadlineExceeded, node.ErrNoQuorum)
		}
	})
}

func TestSemaphoreIsApartFromTheUsersLocksAndMetrics(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		var waits atomic.Int32
		p := s.Join(func(cfg *node.Config) {
			cfg.Observer.LockWaited = func(string, bool, time.Duration, error) { waits.Add(1) }
		})
		site.Value(rwlock.New(p.Group, "pool").Lock(site.Context(t)))(t)
		held := take(t, pool(p, 2), 2)
		waiter := enqueue(t, pool(p, 2))
		site.Must(t, held[0].Unlock(site.Context(t)))
		receiveWithin(t, promptly, waiter)
		site.Equal(t, "waits that were reported", waits.Load(), 1)
	})
}

func TestWrongArgumentsAreRefused(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		g := s.Join().Group
		take(t, semaphore.New(g, strings.Repeat("n", 1024), semaphore.MaxPermits), 1)
		for cause, wrong := range map[string]*semaphore.Semaphore{
			"group is nil":  semaphore.New(nil, "pool", 1),
			"has 0 bytes":   semaphore.New(g, "", 1),
			"has 0 permits": semaphore.New(g, "pool", 0),
			"1001 permits":  semaphore.New(g, "pool", semaphore.MaxPermits+1),
		} {
			site.WantErrorText(t, site.ErrorOf(wrong.Acquire(t.Context())), cause)
			site.WantError(t, site.ErrorOf(wrong.TryAcquire(t.Context())), node.ErrConfig)
		}
	})
}

func TestErrorsNameTheSemaphoreAndNoPermit(t *testing.T) {
	run(t, 1, func(t *testing.T, s *site.Site) {
		take(t, pool(s.Join(), 2), 2)
		_, err := pool(s.Join(), 2).Acquire(site.Within(t, time.Second))
		site.WantErrorText(t, err, `semaphore "pool": `)
	})
}
