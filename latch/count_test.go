package latch_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func TestA1OpensAtZeroAndNotBefore(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		nodes int
		dead  []int
	}{{1, nil}, {3, nil}, {3, []int{0}}, {5, []int{0, 3}}} {
		t.Run(fmt.Sprintf("%d nodes, dead %v", tc.nodes, tc.dead), func(t *testing.T) {
			run(t, site.Options{Nodes: tc.nodes, Lease: roomyLease}, func(t *testing.T, s *fixture) {
				waiter := s.join().create("start", 3)
				for left := 3; left > 0; left-- {
					worker := s.join().create("start", 3)
					site.WantError(t, waiter.Wait(site.Within(t, site.ShortWait)), context.DeadlineExceeded)
					s.pending(left, waiter, worker)
					site.Must(t, worker.CountDown(s.ctx))
					for _, node := range tc.dead {
						s.Kill(node)
					}
				}
				s.opens(waiter)
				site.Equal(t, "Count", s.count(waiter), 0)
			})
		})
	}
}

func TestA1UnknownLatchIsNotZero(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		site.WantError(t, site.ErrorOf(latch.Attach(s.ctx, p.Group, "unknown")), latch.ErrNotFound)
		site.Equal(t, "Created after a failed Attach", p.create("unknown", 1).Created(), true)
	})
}

func TestZeroCountIsOpenAtOnce(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		l := s.join().create("nothing", 0)
		site.Equal(t, "Done is closed", site.IsClosed(l.Done()), true)
		site.Must(t, l.CountDown(s.ctx))
		site.Equal(t, "Count", s.count(l), 0)
		s.opens(l, s.join().attach("nothing"), s.reset(l))
	})
}

func TestA3CountFallsByOneAndStaysAtZero(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		a, b := s.join(), s.join()
		handles := []*latch.Latch{a.create("job", 4), b.attach("job")}
		other := a.create("other job", 4)
		for step := range 7 {
			for _, l := range handles {
				site.Equal(t, "Count", s.count(l), max(4-step, 0))
			}
			site.Must(t, handles[step%2].CountDown(s.ctx))
		}
		s.pending(4, other)
	})
}

func TestA3ConcurrentCountIsExact(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		const total = 200
		var workers, readers []*latch.Latch
		for node := range 3 {
			// Each party sees another majority.
			p := s.join()
			p.Link(node).Cut()
			workers, readers = append(workers, p.create("job", total)), append(readers, p.attach("job"))
		}
		var begun, acknowledged, highestRead atomic.Int64
		read := func(l *latch.Latch) error {
			for least := int64(0); least < total; {
				least = max(acknowledged.Load(), highestRead.Load())
				count, err := l.Count(s.ctx)
				if err != nil {
					return err
				}
				arrived := int64(total - count)
				if most := begun.Load(); arrived < least || arrived > most {
					return fmt.Errorf("Count shows %d arrivals, outside %d to %d", arrived, least, most)
				}
				highestRead.Store(arrived)
			}
			return nil
		}
		reading := background(t, func() error {
			return errors.Join(together(len(readers), func(i int) error { return read(readers[i]) })...)
		})
		site.Must(t, inParallel(total, 20, func(i int) error {
			begun.Add(1)
			defer acknowledged.Add(1)
			return workers[i%3].CountDown(s.ctx)
		}))
		site.Must(t, reading())
		s.opens(workers...)
	})
}

func TestA4SimultaneousCountDownsEachCountOnce(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		a, b := s.join(), s.join()
		handles := []*latch.Latch{a.create("job", 301), a.attach("job"), b.attach("job")}
		site.Must(t, errors.Join(together(300, func(i int) error { return handles[i%3].CountDown(s.ctx) })...))
		s.pending(1, handles...)
		site.Must(t, errors.Join(together(30, func(i int) error { return handles[i%3].CountDown(s.ctx) })...))
		s.opens(handles...)
		site.Equal(t, "Count", s.count(handles[0]), 0)
		site.Equal(t, "Arrived", s.inspect(handles[0]).Arrived, 301)
	})
}

func TestA4RepeatedRequestsCountOnce(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		p.OnEveryLink((*proptest.Link).Duplicate)
		l := p.create("job", 5)
		site.Equal(t, "Created", l.Created(), true)
		observer := s.join().attach("job")
		for left := 5; left > 0; left-- {
			s.pending(left, observer)
			site.Must(t, l.CountDown(s.ctx))
		}
		s.opens(l, observer)
	})
}

func TestA4CountDownWhoseRepliesAreLostCountsOnce(t *testing.T) {
	runWithAddrsAndClients(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		l, observer := p.create("job", 3), s.join().attach("job")
		p.OnEveryLink((*proptest.Link).DropReplies)
		counting := background(t, func() error { return l.CountDown(s.ctx) })
		site.Eventually(s.T, "the count-down is stored", func() bool { return s.count(observer) < 3 })
		p.Heal()
		site.Must(t, counting())
		s.pending(2, observer)
	})
}

func TestA4NextCountDownRetriesOneThatFailed(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p := s.join()
		l, observer := p.create("job", 5), s.join().attach("job")

		p.OnEveryLink((*proptest.Link).StallReplies)
		ctx, giveUp := context.WithCancel(s.ctx)
		defer giveUp()
		counting := background(t, func() error { return l.CountDown(ctx) })
		site.Eventually(s.T, "the count-down is stored", func() bool { return s.count(observer) == 4 })
		giveUp()
		site.WantError(t, counting(), context.Canceled)
		p.Heal()
		site.Must(t, l.CountDown(s.ctx))
		s.pending(4, observer)

		p.OnEveryLink((*proptest.Link).Cut)
		for range 2 {
			site.WantError(t, l.CountDown(site.Within(t, site.ShortWait)), context.DeadlineExceeded)
		}
		p.Heal()
		for left := 3; left > 0; left-- {
			site.Must(t, l.CountDown(s.ctx))
			s.pending(left, observer)
		}
	})
}

func TestA4ArriveCountsAnIDOnceAcrossGroups(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		waiter := s.join().create("job", 4)
		for range 3 {
			restarted := s.join()
			s.arrive(restarted.attach("job"), "b", "a", "b")
			restarted.Leave()
			s.pending(2, waiter)
		}
		site.Must(t, waiter.CountDown(s.ctx))
		s.pending(1, waiter)
		s.lists(waiter.Arrived, "a", "b")
		s.arrive(waiter, "c")
		s.opens(waiter)
		s.arrive(waiter, "past zero")
		s.lists(waiter.Arrived, "a", "b", "c")
	})
}

func TestA5NewJoinsAndKeepsProgress(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		first, late := s.join().create("job", 3), s.join()
		site.Must(t, first.CountDown(s.ctx))
		for _, count := range []int{0, 2, 4} {
			err := site.ErrorOf(latch.New(s.ctx, late.Group, "job", count))
			site.WantError(t, err, latch.ErrCountMismatch)
			site.WantErrorText(t, err, "job", "3")
		}
		joined, attached := late.create("job", 3), late.attach("job")
		s.pending(2, first, joined, attached)
		site.Equal(t, "Created", [...]bool{first.Created(), joined.Created(), attached.Created()}, [...]bool{true, false, false})

		s.arrive(joined, "a", "b")
		s.opens(first, late.create("job", 3))
	})
}

func TestA5OneOfSimultaneousCreatorsWins(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		parties := []party{s.join(), s.join(), s.join(), s.join()}
		for _, name := range numbered(15) {
			handles := make([]*latch.Latch, 12)
			countOf := func(i int) int { return 5 + i%3 }
			errs := together(len(handles), func(i int) (err error) {
				handles[i], err = latch.New(s.ctx, parties[i%4].Group, name, countOf(i))
				return err
			})
			count, creators := s.count(parties[0].attach(name)), 0
			for i, err := range errs {
				if countOf(i) != count {
					site.WantError(t, err, latch.ErrCountMismatch)
					continue
				}
				site.Must(t, err)
				if handles[i].Created() {
					creators++
				}
			}
			site.Equal(t, "creators", creators, 1)
		}
	})
}

func TestAwkwardNamesAndIDsStayDistinct(t *testing.T) {
	names := []string{"a", "A", "a ", " ", "{a}", "{a}:b:c", "}{", "a:b", "a|b", "a,b;", "c:a", "floor", "-", "*", "%s", "a\r\nb",
		"a\x00", "\xff", "\xfe", "é", strings.Repeat("x", 1023), strings.Repeat("x", 1024)}
	slices.Sort(names)
	test := func(t *testing.T, s *fixture) {
		a, b := s.join(), s.join()
		var waiters []*latch.Latch
		for _, name := range names {
			waiters = append(waiters, a.createNamed(name, names))
		}
		for i, info := range b.list() {
			site.Equal(t, "listed name", info.Name, names[i])
		}
		for i, name := range names {
			l := b.attach(name)
			s.arrive(l, name)
			s.lists(waiters[i].Arrived, name)
			s.lists(waiters[i].Missing, slices.Delete(slices.Clone(names), i, i+1)...)
			site.Must(t, errors.Join(together(len(names), func(i int) error { return l.Arrive(s.ctx, names[i]) })...))
			s.opens(waiters[i])
		}
	}
	t.Parallel()
	// A Cluster node also refuses keys that a name has led into another slot.
	nodes := site.New(t, site.Options{Lease: roomyLease, Real: true, ServerArgs: clusterEnabled})
	s := &fixture{Site: nodes, ctx: site.Within(t, testTimeout)}
	s.assignAllSlots()
	test(t, s)
}

var clusterEnabled = []string{"--cluster-enabled", "yes"}

// assignAllSlots makes each node a Redis Cluster of its own.
func (s *fixture) assignAllSlots() {
	s.T.Helper()
	for node := range s.Addrs() {
		site.Must(s.T, s.Admin(node).ClusterAddSlotsRange(s.ctx, 0, 16383).Err())
	}
	for node := range s.Addrs() {
		site.Eventually(s.T, "the cluster is up", func() bool {
			return strings.Contains(s.Admin(node).ClusterInfo(s.ctx).Val(), "cluster_state:ok")
		})
	}
}

func TestNamespacesAndLocksAreUnrelated(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p, elsewhere := s.join(), s.join(func(cfg *node.Config) { cfg.Namespace = "elsewhere" })
		l := p.create("job", 1)
		lease, err := rwlock.New(p.Group, "job").Lock(s.ctx)
		site.Must(t, err)

		namesake := elsewhere.create("job", 2)
		s.arrive(namesake, "a", "b")
		s.opens(namesake)
		s.pending(1, l)

		site.Must(t, l.Delete(s.ctx))
		site.WantError(t, site.ErrorOf(rwlock.New(s.join().Group, "job").TryLock(s.ctx)), rwlock.ErrBusy)
		site.Must(t, lease.Unlock(s.ctx))
	})
}
