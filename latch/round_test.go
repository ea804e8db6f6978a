package latch_test

import (
	"errors"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/proptest"
)

func TestA6ResetStartsTheNextRound(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		other := s.join()
		first, straggler := s.join().create("stage", 2), other.attach("stage")
		s.arrive(first, "a")

		second := s.reset(first)
		site.WantError(t, straggler.CountDown(s.ctx), latch.ErrReset)
		site.WantError(t, straggler.Arrive(s.ctx, "b"), latch.ErrReset)
		site.WantError(t, site.ErrorOf(straggler.Count(s.ctx)), latch.ErrReset)
		s.endsWith(latch.ErrReset, first, straggler)
		joined := other.create("stage", 2)
		s.pending(2, second, joined)
		s.lists(second.Arrived)

		s.arrive(joined, "a", "b")
		s.opens(second)
		third := s.reset(second)
		site.Must(t, joined.CountDown(s.ctx))
		s.pending(2, third)
		s.opens(second, joined)
		site.Equal(t, "Count of the opened round", s.count(joined), 0)
		site.Equal(t, "rounds", [...]uint64{first.Round(), second.Round(), joined.Round(), third.Round()}, [...]uint64{0, 1, 1, 2})
	})
}

func TestA6ConcurrentAndLateResetsGiveOneRound(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		var handles []*latch.Latch
		for range 4 {
			p := s.join()
			handles = append(handles, p.create("stage", 2), p.attach("stage"))
		}
		late, veryLate := s.join().attach("stage"), s.join().attach("stage")
		for round := uint64(1); round <= 5; round++ {
			site.Must(t, errors.Join(together(len(handles), func(i int) (err error) {
				handles[i], err = handles[i].Reset(s.ctx)
				return err
			})...))
			s.arrive(handles[0], "a")
			late = s.reset(late)
			for _, l := range append(handles, late) {
				site.Equal(t, "Round", l.Round(), round)
				s.pending(1, l)
			}
		}
		over := s.reset(veryLate)
		site.Equal(t, "Round", over.Round(), 1)
		s.endsWith(latch.ErrReset, over)
		s.pending(1, late)
	})
}

func TestA6DelayedCountDownMissesTheNextRound(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		l, p := s.join().create("stage", 1), s.join()
		straggler := p.attach("stage")
		p.Pause()
		counting := background(t, func() error { return straggler.CountDown(s.ctx) })
		next := s.reset(l)
		p.Resume()
		site.WantError(t, counting(), latch.ErrReset)
		s.pending(1, next)
	})
}

func TestA6AbsentWaiterLearnsItsOwnOutcome(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		p, absent := s.join(), s.join()
		l := p.create("stage", 1)
		var waiters []*latch.Latch
		// Each waiter has a group of its own, which hears nothing until the end.
		watch := func() {
			waiters = append(waiters, absent.attach("stage"))
			absent.OnEveryLink((*proptest.Link).Cut)
			absent = s.join()
		}
		watch()
		s.arrive(l, "a")
		l = s.reset(l)
		watch()
		l = s.reset(l)
		watch()
		site.Must(t, l.Abort(s.ctx, "disk full"))
		l = s.reset(l)
		watch()
		s.arrive(l, "a")
		site.Must(t, l.Delete(s.ctx))
		l = p.create("stage", 2)
		watch()
		site.Must(t, l.Delete(s.ctx))
		s.arrive(p.create("stage", 1), "a")

		s.Heal()
		for i, want := range []error{nil, latch.ErrReset, latch.ErrAborted, nil, latch.ErrDeleted} {
			s.endsWith(want, waiters[i])
		}
	})
}

func TestAbortsReasonOutlastsAReset(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		l, absent := s.join().create("stage", 1), s.join()
		waiter := absent.attach("stage")
		absent.OnEveryLink((*proptest.Link).Cut)
		site.Must(t, l.Abort(s.ctx, "disk full"))
		s.reset(l)
		absent.Heal()
		site.WantErrorText(t, s.outcome(waiter), "disk full")
	})
}

func TestA6OutcomeIsRememberedThrough256Changes(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		l := s.join().create("stage", 1)
		early, late := s.join(), s.join()
		remembers, forgets := early.attach("stage"), late.attach("stage")
		early.OnEveryLink((*proptest.Link).Cut)
		late.OnEveryLink((*proptest.Link).Cut)
		// Even rounds open and odd ones are reset, so each is a change of outcome.
		playThrough := func(last uint64) {
			for ; l.Round() <= last; l = s.reset(l) {
				if l.Round()%2 == 0 {
					s.arrive(l, "a")
				}
			}
		}
		playThrough(256)
		early.Heal()
		s.opens(remembers)
		playThrough(257)
		late.Heal()
		s.endsWith(latch.ErrExpired, forgets)
	})
}

func TestA6RivalsOfTheLastArrivalAgreeOnTheOutcome(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		a, b, c := s.join(), s.join(), s.join()
		rivals := []struct {
			call    func(*latch.Latch) error
			outcome error
		}{
			{func(l *latch.Latch) error { return l.Abort(s.ctx, "too late") }, latch.ErrAborted},
			{func(l *latch.Latch) error { return site.ErrorOf(l.Reset(s.ctx)) }, latch.ErrReset},
			{func(l *latch.Latch) error { return l.Delete(s.ctx) }, latch.ErrDeleted},
		}
		for i, name := range numbered(36) {
			worker, rival, waiter := a.create(name, 1), b.attach(name), c.attach(name)
			errs := together(2, func(side int) error {
				if side == 0 {
					return rivals[i%3].call(rival)
				}
				// A ballot takes more round trips than an arrival, so reads give it a start.
				for range i / 3 % 4 {
					_, _ = worker.Count(s.ctx)
				}
				return worker.CountDown(s.ctx)
			})
			site.Must(t, errs[0])
			var want error
			if errs[1] != nil {
				want = rivals[i%3].outcome
				site.WantError(t, errs[1], want)
			}
			s.endsWith(want, worker, rival, waiter)
		}
	})
}

func TestAbortFailsEveryWaiterWithItsReason(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		const reason = "migration 7 failed: 100% of \"users\" | \xff\n"
		l, other := s.join().create("deploy", 2), s.join()
		waiter := other.attach("deploy")
		site.Must(t, l.Abort(s.ctx, reason))
		site.Must(t, waiter.Abort(s.ctx, "a second reason"))
		for _, l := range []*latch.Latch{l, waiter, other.attach("deploy"), other.create("deploy", 2)} {
			s.endsWith(latch.ErrAborted, l)
			site.WantErrorText(t, l.Err(), "migration 7 failed: 100% of")
			site.WantError(t, l.CountDown(s.ctx), latch.ErrAborted)
			site.WantError(t, site.ErrorOf(l.Count(s.ctx)), latch.ErrAborted)
		}

		next := s.reset(waiter)
		s.pending(2, next)
		s.arrive(next, "a", "b")
		site.Must(t, next.Abort(s.ctx, "too late"))
		s.opens(next, other.attach("deploy"))
	})
}

func TestA1DeleteFailsWaitersAndFreesTheName(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		other := s.join()
		l := s.reset(s.join().create("job", 2))
		waiter := other.attach("job")
		s.arrive(l, "a")
		site.Must(t, l.Delete(s.ctx))
		site.Must(t, waiter.Delete(s.ctx))
		s.endsWith(latch.ErrDeleted, l, waiter)
		site.WantError(t, site.ErrorOf(latch.Attach(s.ctx, other.Group, "job")), latch.ErrNotFound)

		successor := other.create("job", 7)
		site.Equal(t, "Created", successor.Created(), true)
		site.Equal(t, "Round", successor.Round(), 0)
		site.WantError(t, waiter.CountDown(s.ctx), latch.ErrDeleted)
		site.WantError(t, site.ErrorOf(waiter.Count(s.ctx)), latch.ErrDeleted)
		site.WantError(t, site.ErrorOf(waiter.Reset(s.ctx)), latch.ErrDeleted)
		site.Must(t, waiter.Delete(s.ctx))
		s.pending(7, successor)
	})
}

func TestA6StaleHandleCannotEndALaterRound(t *testing.T) {
	run(t, simulated, func(t *testing.T, s *fixture) {
		l := s.join().create("stage", 2)
		stale := s.join().attach("stage")
		next := s.reset(l)
		site.WantError(t, stale.Delete(s.ctx), latch.ErrReset)
		site.WantError(t, stale.Abort(s.ctx, "stale"), latch.ErrReset)
		s.pending(2, next)
	})
}

func TestA6OneOfResetAndDeleteWins(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		a, b := s.join(), s.join()
		for _, name := range numbered(10) {
			resetter, deleter := a.create(name, 1), b.attach(name)
			resetting := background(t, func() error { return site.ErrorOf(resetter.Reset(s.ctx)) })
			if err := deleter.Delete(s.ctx); err == nil {
				site.WantError(t, resetting(), latch.ErrDeleted)
				s.endsWith(latch.ErrDeleted, resetter, deleter)
			} else {
				site.WantError(t, err, latch.ErrReset)
				site.Must(t, resetting())
				s.endsWith(latch.ErrReset, resetter, deleter)
				site.Equal(t, "Round", b.attach(name).Round(), 1)
			}
		}
	})
}
