package latch_test

import (
	"errors"
	"testing"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/proptest"
)

func TestA6ResetStartsTheNextRound(t *testing.T) {
	withAddrsAndClients(t, func(t *testing.T, s *site) {
		other := s.join()
		first, straggler := s.join().create("stage", 2), other.attach("stage")
		s.arrive(first, "a")

		second := s.reset(first)
		fails(t, straggler.CountDown(s.ctx), latch.ErrReset)
		fails(t, straggler.Arrive(s.ctx, "b"), latch.ErrReset)
		fails(t, errorOf(straggler.Count(s.ctx)), latch.ErrReset)
		s.endsWith(latch.ErrReset, first, straggler)
		joined := other.create("stage", 2)
		s.pending(2, second, joined)
		s.lists(second.Arrived)

		s.arrive(joined, "a", "b")
		s.opens(second)
		third := s.reset(second)
		succeeds(t, joined.CountDown(s.ctx))
		s.pending(2, third)
		s.opens(second, joined)
		equal(t, "Count of the opened round", s.count(joined), 0)
		equal(t, "rounds", [...]uint64{first.Round(), second.Round(), joined.Round(), third.Round()}, [...]uint64{0, 1, 1, 2})
	})
}

func TestA6ConcurrentAndLateResetsGiveOneRound(t *testing.T) {
	s := parallelSite(t)
	var handles []*latch.Latch
	for range 4 {
		p := s.join()
		handles = append(handles, p.create("stage", 2), p.attach("stage"))
	}
	late, veryLate := s.join().attach("stage"), s.join().attach("stage")
	for round := uint64(1); round <= 5; round++ {
		succeeds(t, errors.Join(together(len(handles), func(i int) (err error) {
			handles[i], err = handles[i].Reset(s.ctx)
			return err
		})...))
		s.arrive(handles[0], "a")
		late = s.reset(late)
		for _, l := range append(handles, late) {
			equal(t, "Round", l.Round(), round)
			s.pending(1, l)
		}
	}
	over := s.reset(veryLate)
	equal(t, "Round", over.Round(), 1)
	s.endsWith(latch.ErrReset, over)
	s.pending(1, late)
}

func TestA6DelayedCountDownMissesTheNextRound(t *testing.T) {
	s := parallelSite(t)
	l, p := s.join().create("stage", 1), s.join()
	straggler := p.attach("stage")
	p.Pause()
	counting := background(t, func() error { return straggler.CountDown(s.ctx) })
	next := s.reset(l)
	p.Resume()
	fails(t, counting(), latch.ErrReset)
	s.pending(1, next)
}

func TestA6AbsentWaiterLearnsItsOwnOutcome(t *testing.T) {
	s := parallelSite(t)
	p, absent := s.join(), s.join()
	l := p.create("stage", 1)
	var waiters []*latch.Latch
	// Each waiter has a group of its own, which hears nothing until the end.
	watch := func() {
		waiters = append(waiters, absent.attach("stage"))
		absent.onEveryLink((*proptest.Link).Cut)
		absent = s.join()
	}
	watch()
	s.arrive(l, "a")
	l = s.reset(l)
	watch()
	l = s.reset(l)
	watch()
	succeeds(t, l.Abort(s.ctx, "disk full"))
	l = s.reset(l)
	watch()
	s.arrive(l, "a")
	succeeds(t, l.Delete(s.ctx))
	l = p.create("stage", 2)
	watch()
	succeeds(t, l.Delete(s.ctx))
	s.arrive(p.create("stage", 1), "a")

	s.Heal()
	for i, want := range []error{nil, latch.ErrReset, latch.ErrAborted, nil, latch.ErrDeleted} {
		fails(t, s.outcome(waiters[i]), want)
	}
}

func TestAbortsReasonOutlastsAReset(t *testing.T) {
	s := parallelSite(t)
	l, absent := s.join().create("stage", 1), s.join()
	waiter := absent.attach("stage")
	absent.onEveryLink((*proptest.Link).Cut)
	succeeds(t, l.Abort(s.ctx, "disk full"))
	s.reset(l)
	absent.Heal()
	says(t, s.outcome(waiter), "disk full")
}

func TestA6OutcomeIsRememberedThrough256Changes(t *testing.T) {
	s := parallelSite(t)
	l := s.join().create("stage", 1)
	early, late := s.join(), s.join()
	remembers, forgets := early.attach("stage"), late.attach("stage")
	early.onEveryLink((*proptest.Link).Cut)
	late.onEveryLink((*proptest.Link).Cut)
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
}

func TestA6RivalsOfTheLastArrivalAgreeOnTheOutcome(t *testing.T) {
	s := parallelSite(t)
	a, b, c := s.join(), s.join(), s.join()
	rivals := []struct {
		call    func(*latch.Latch) error
		outcome error
	}{
		{func(l *latch.Latch) error { return l.Abort(s.ctx, "too late") }, latch.ErrAborted},
		{func(l *latch.Latch) error { return errorOf(l.Reset(s.ctx)) }, latch.ErrReset},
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
		succeeds(t, errs[0])
		var want error
		if errs[1] != nil {
			want = rivals[i%3].outcome
			fails(t, errs[1], want)
		}
		s.endsWith(want, worker, rival, waiter)
	}
}

func TestAbortFailsEveryWaiterWithItsReason(t *testing.T) {
	s := parallelSite(t)
	const reason = "migration 7 failed: 100% of \"users\" | \xff\n"
	l, other := s.join().create("deploy", 2), s.join()
	waiter := other.attach("deploy")
	succeeds(t, l.Abort(s.ctx, reason))
	succeeds(t, waiter.Abort(s.ctx, "a second reason"))
	for _, l := range []*latch.Latch{l, waiter, other.attach("deploy"), other.create("deploy", 2)} {
		s.endsWith(latch.ErrAborted, l)
		says(t, l.Err(), "migration 7 failed: 100% of")
		fails(t, l.CountDown(s.ctx), latch.ErrAborted)
		fails(t, errorOf(l.Count(s.ctx)), latch.ErrAborted)
	}

	next := s.reset(waiter)
	s.pending(2, next)
	s.arrive(next, "a", "b")
	succeeds(t, next.Abort(s.ctx, "too late"))
	s.opens(next, other.attach("deploy"))
}

func TestA1DeleteFailsWaitersAndFreesTheName(t *testing.T) {
	withAddrsAndClients(t, func(t *testing.T, s *site) {
		other := s.join()
		l := s.reset(s.join().create("job", 2))
		waiter := other.attach("job")
		s.arrive(l, "a")
		succeeds(t, l.Delete(s.ctx))
		succeeds(t, waiter.Delete(s.ctx))
		s.endsWith(latch.ErrDeleted, l, waiter)
		fails(t, errorOf(latch.Attach(s.ctx, other.group, "job")), latch.ErrNotFound)

		successor := other.create("job", 7)
		equal(t, "Created", successor.Created(), true)
		equal(t, "Round", successor.Round(), 0)
		fails(t, waiter.CountDown(s.ctx), latch.ErrDeleted)
		fails(t, errorOf(waiter.Count(s.ctx)), latch.ErrDeleted)
		fails(t, errorOf(waiter.Reset(s.ctx)), latch.ErrDeleted)
		succeeds(t, waiter.Delete(s.ctx))
		s.pending(7, successor)
	})
}

func TestA6StaleHandleCannotEndALaterRound(t *testing.T) {
	s := parallelSite(t)
	l := s.join().create("stage", 2)
	stale := s.join().attach("stage")
	next := s.reset(l)
	fails(t, stale.Delete(s.ctx), latch.ErrReset)
	fails(t, stale.Abort(s.ctx, "stale"), latch.ErrReset)
	s.pending(2, next)
}

func TestA6OneOfResetAndDeleteWins(t *testing.T) {
	s := parallelSite(t)
	a, b := s.join(), s.join()
	for _, name := range numbered(10) {
		resetter, deleter := a.create(name, 1), b.attach(name)
		resetting := background(t, func() error { return errorOf(resetter.Reset(s.ctx)) })
		if err := deleter.Delete(s.ctx); err == nil {
			fails(t, resetting(), latch.ErrDeleted)
			s.endsWith(latch.ErrDeleted, resetter, deleter)
		} else {
			fails(t, err, latch.ErrReset)
			succeeds(t, resetting())
			s.endsWith(latch.ErrReset, resetter, deleter)
			equal(t, "Round", b.attach(name).Round(), 1)
		}
	}
}
