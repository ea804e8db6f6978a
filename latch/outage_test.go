package latch_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

func TestG1HungNodeDoesNotHoldUpCountDowns(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		waiter, worker := s.join().create("job", 10), s.join().attach("job")
		s.Pause(0)
		began := time.Now()
		for range 9 {
			site.Must(t, worker.CountDown(s.ctx))
		}
		site.Equal(t, "a call has waited for the hung node", time.Since(began) >= quorum.Timeout/10, false)
		s.pending(1, waiter)
		site.Must(t, worker.CountDown(s.ctx))
		s.opens(waiter)
	})
}

func TestG3WritesWaitOutALostQuorumAndReadsDoNot(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		l, other := p.createNamed("job", []string{"a", "b"}), p.createOpen("other")
		p.Link(0).Cut()
		p.Link(1).Cut()
		reads := []func() error{
			func() error { return site.ErrorOf(l.Count(s.ctx)) },
			func() error { return site.ErrorOf(l.Missing(s.ctx)) },
			func() error { return site.ErrorOf(l.Arrived(s.ctx)) },
			func() error { return site.ErrorOf(l.Inspect(s.ctx)) },
			func() error { return site.ErrorOf(latch.Attach(s.ctx, p.Group, "job")) },
			func() error {
				for _, err := range latch.List(s.ctx, p.Group) {
					return err
				}
				return nil
			},
		}
		for _, err := range together(len(reads), func(i int) error { return reads[i]() }) {
			site.WantError(t, err, node.ErrNoQuorum)
		}
		site.Must(t, s.ctx.Err())

		waiting := background(t, func() error { return l.Arrive(s.ctx, "a") })
		brief := site.Within(t, time.Second)
		writes := []func() error{
			func() error { return l.Wait(brief) },
			func() error { return other.CountDown(brief) },
			func() error { return other.Expect(brief, 5) },
			func() error { return other.Abort(brief, "no") },
			func() error { return other.Delete(brief) },
			func() error { return site.ErrorOf(other.Reset(brief)) },
			func() error { return site.ErrorOf(latch.New(brief, p.Group, "new", 1)) },
		}
		for _, err := range together(len(writes), func(i int) error { return writes[i]() }) {
			site.WantError(t, err, context.DeadlineExceeded, node.ErrNoQuorum)
			site.WantErrorText(t, err, s.Addrs()[:2]...)
		}
		s.undecided(l)

		p.Link(1).Heal()
		site.Must(t, waiting())
		s.lists(s.join().attach("job").Missing, "b")
	})
}

func TestG3CountFailsOnASilentMajority(t *testing.T) {
	runWithAddrsAndClients(t, simulated, func(t *testing.T, s *fixture) {
		l := s.join().create("job", 1)
		s.Pause(0)
		s.Pause(2)
		site.WantError(t, site.ErrorOf(l.Count(s.ctx)), node.ErrNoQuorum)
		site.Must(t, s.ctx.Err())
		s.undecided(l)
		s.Heal()
		site.Must(t, l.CountDown(s.ctx))
		s.opens(l)
	})
}

func TestHalfCountedLatchSurvivesScriptFlush(t *testing.T) {
	runWithAddrsAndClients(t, realServers, func(t *testing.T, s *fixture) {
		waiter, worker := s.join().create("job", 3), s.join().attach("job")
		for left := 3; left > 0; left-- {
			s.pending(left, waiter)
			for node := range 3 {
				site.Must(t, s.Admin(node).ScriptFlush(s.ctx).Err())
			}
			site.Must(t, worker.CountDown(s.ctx))
		}
		s.opens(waiter)
	})
}

func TestG3NodesThatRefuseWrites(t *testing.T) {
	t.Parallel()
	for refusal, setting := range map[string]string{"OOM": "maxmemory", "NOREPLICAS": "min-replicas-to-write"} {
		t.Run(refusal, func(t *testing.T) {
			run(t, realServers, func(t *testing.T, s *fixture) {
				waiter, worker := s.join().create("job", 3), s.join().attach("job")
				site.Must(t, s.Admin(0).ConfigSet(s.ctx, setting, "1").Err())
				site.Must(t, worker.CountDown(s.ctx))
				s.pending(2, waiter)

				site.Must(t, s.Admin(1).ConfigSet(s.ctx, setting, "1").Err())
				if refusal == "NOREPLICAS" && strings.Contains(s.Admin(1).Info(s.ctx, "server").Val(), "redis_version:6.") {
					site.Must(t, worker.CountDown(s.ctx)) // Redis 6 does not apply the setting to scripts
					s.pending(1, worker)
					return
				}
				// On a busy machine the nodes may not have answered within the second.
				site.Eventually(t, "the error names "+refusal, func() bool {
					err := worker.CountDown(site.Within(t, time.Second))
					site.WantError(t, err, context.DeadlineExceeded)
					return errors.Is(err, node.ErrNoQuorum) && strings.Contains(err.Error(), refusal)
				})

				site.Must(t, s.Admin(0).ConfigSet(s.ctx, setting, "0").Err())
				site.Must(t, worker.CountDown(s.ctx))
				s.pending(1, worker)
				site.Must(t, worker.CountDown(s.ctx))
				s.opens(waiter)
			})
		})
	}
}

func TestG5HalfCountedLatchSurvivesARollingLoss(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*fixture, int){
		"restart": (*fixture).Restart, "stale snapshot": (*fixture).RestartStale, "flush": (*fixture).Flush,
		"eviction": (*fixture).evictSets,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, site.Options{Lease: shortLease, Real: true}, func(t *testing.T, s *fixture) {
				p, ids := s.join(), numbered(5)
				waiter := p.createNamed("job", ids, latch.WithTTL(time.Minute))
				for node := range 3 {
					s.Snapshot(node)
				}
				s.arrive(waiter, ids[0])
				for node := range 3 {
					lose(s, node)
					s.arrive(waiter, ids[node+1])
					p.AwaitFullService()
					s.pending(3-node, waiter)
				}
				worker := s.join().attach("job")
				s.lists(worker.Missing, ids[4])
				s.arrive(worker, ids[4])
				s.opens(waiter)
			})
		})
	}
}

// evictSets takes a node's sets of ids and leaves its records, as eviction may.
func (s *fixture) evictSets(node int) {
	s.T.Helper()
	var keys []string
	site.Eventually(s.T, "the node has a set", func() bool {
		keys = s.Admin(node).Keys(s.ctx, "{quorate}:set:*").Val()
		return len(keys) > 0
	})
	site.Must(s.T, s.Admin(node).Del(s.ctx, keys...).Err())
}

func TestA1LossOfEveryNodeIsNotZero(t *testing.T) {
	run(t, sweeping, func(t *testing.T, s *fixture) {
		l := s.join().create("job", 2, latch.WithTTL(shortTTL))
		s.arrive(l, "a")
		for node := range 3 {
			s.Kill(node)
		}
		for node := range 3 {
			s.Restart(node)
		}
		s.endsWith(latch.ErrExpired, l)
	})
}

func TestA1DamagedRecordIsAnErrorForItsNameAlone(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		p := s.join()
		damaged, sound := p.create("damaged", 1), p.create("sound", 1)
		s.awaitEverywhere("damaged")
		for node := range 3 {
			site.Must(t, s.Admin(node).HSet(s.ctx, "{quorate}:state", "c:damaged", "0").Err())
		}
		_, err := damaged.Count(s.ctx)
		if err == nil || !strings.Contains(err.Error(), "damaged data") || errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Count of a damaged latch: %v", err)
		}
		s.arrive(sound, "a")
		s.opens(sound)
		site.Equal(t, "Done is closed", site.IsClosed(damaged.Done()), false)
	})
}

func TestG3ReadDoesNotQueueBehindCallsThatTimeOut(t *testing.T) {
	run(t, quiet, func(t *testing.T, s *fixture) {
		p := s.join()
		l := p.create("job", 1)
		p.OnEveryLink((*proptest.Link).Stall)
		ctx, giveUp := context.WithCancel(s.ctx)
		defer giveUp()
		for _, name := range numbered(2200) {
			background(t, func() error { return site.ErrorOf(latch.New(ctx, p.Group, name, 1)) })
		}
		time.Sleep(time.Second)
		brief := site.Within(t, 2*time.Second)
		site.WantError(t, site.ErrorOf(l.Count(brief)), node.ErrNoQuorum)
		site.Must(t, brief.Err())
	})
}

// An arrival past the deadline waits for a read, and shares its operation with Count.
func TestG3ReadIsNotCancelledWithAnArrival(t *testing.T) {
	run(t, quiet, func(t *testing.T, s *fixture) {
		p := s.join()
		l := p.create("job", 20, latch.WithDeadline(time.Now().Add(2*time.Second)))
		time.Sleep(time.Second)
		p.OnEveryLink((*proptest.Link).Stall)
		time.Sleep(1500 * time.Millisecond)
		for i := range 12 {
			counting := countingDown(site.Within(t, time.Duration(300+200*i)*time.Millisecond), t, l, 1)[0]
			site.WantError(t, site.ErrorOf(l.Count(s.ctx)), node.ErrNoQuorum)
			site.WantError(t, counting(), context.DeadlineExceeded)
		}
	})
}
