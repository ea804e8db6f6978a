package latch_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/latch"
)

func TestNamedWaitsForExactlyItsIDs(t *testing.T) {
	withAddrsAndClients(t, func(t *testing.T, s *site) {
		waiter := s.join().createNamed("start", []string{"db", "cache", "queue", "db"})
		worker := s.join().attach("start")
		s.lists(worker.Missing, "cache", "db", "queue")
		for _, l := range []*latch.Latch{waiter, worker} {
			err := l.Arrive(s.ctx, "stranger")
			fails(t, err, latch.ErrUnknownID)
			says(t, err, "stranger")
			fails(t, l.CountDown(s.ctx), latch.ErrUnknownID)
		}
		s.pending(3, waiter)

		s.arrive(worker, "queue", "cache", "queue")
		s.pending(1, waiter)
		s.lists(waiter.Missing, "db")
		s.lists(waiter.Arrived, "cache", "queue")
		s.arrive(worker, "db")
		s.opens(waiter)
		s.lists(waiter.Missing)
		fails(t, waiter.Arrive(s.ctx, "stranger"), latch.ErrUnknownID)

		next := s.reset(worker)
		s.lists(next.Missing, "cache", "db", "queue")
		fails(t, next.Arrive(s.ctx, "stranger"), latch.ErrUnknownID)
	})
}

func TestNamedStrangerDoesNotFailItsBatch(t *testing.T) {
	s := parallelSite(t)
	ids := numbered(200)
	l := s.join().createNamed("start", ids[:101])
	for i, err := range together(len(ids), func(i int) error { return l.Arrive(s.ctx, ids[max(i, 1)]) }) {
		if i <= 100 {
			succeeds(t, err)
		} else {
			fails(t, err, latch.ErrUnknownID)
		}
	}
	s.lists(l.Missing, ids[0])
}

func TestA5NamedJoinsOnlyWithTheSameIDs(t *testing.T) {
	s := parallelSite(t)
	ids, p := []string{"c", "a", "b"}, s.join()
	first := s.join().createNamed("start", ids)
	equal(t, "the caller's slice is unchanged", slices.Equal(ids, []string{"c", "a", "b"}), true)
	s.arrive(first, "a")
	for _, others := range [][]string{{"a", "b"}, {"a", "b", "d"}, {"a", "b", "c", "d"}, {"ab", "c"}, nil} {
		fails(t, errorOf(latch.NewNamed(s.ctx, p.group, "start", others)), latch.ErrCountMismatch)
	}
	fails(t, errorOf(latch.NewOpen(s.ctx, p.group, "start")), latch.ErrCountMismatch)
	joined := p.createNamed("start", []string{"b", "c", "a", "a"})
	equal(t, "Created", [...]bool{first.Created(), joined.Created()}, [...]bool{true, false})
	s.lists(joined.Missing, "b", "c")

	plain := p.create("plain", 3)
	fails(t, errorOf(latch.NewNamed(s.ctx, p.group, "plain", ids)), latch.ErrCountMismatch)
	says(t, errorOf(plain.Missing(s.ctx)), "NewNamed")

	succeeds(t, first.Delete(s.ctx))
	successor := p.createNamed("start", []string{"x"})
	s.lists(successor.Missing, "x")
	fails(t, successor.Arrive(s.ctx, "a"), latch.ErrUnknownID)
}

func TestNamedWithNoIDsIsOpen(t *testing.T) {
	s := parallelSite(t)
	l := s.join().createNamed("start", nil)
	s.opens(l)
	s.lists(l.Missing)
}

func TestNamedWaitThatRunsOutNamesTheFirstMissing(t *testing.T) {
	s := parallelSite(t)
	ids := numbered(40)
	waiter := s.join().createNamed("start", ids)
	s.arrive(s.join().attach("start"), ids[0], ids[2], ids[4])
	var err error
	// Wait returns on time rather than with the names, if the nodes are slow to give them.
	s.eventually("the error names an id", func() bool {
		err = waiter.Wait(within(t, moment))
		fails(t, err, context.DeadlineExceeded)
		return strings.Contains(err.Error(), "id-")
	})
	says(t, err, "37", ids[1], ids[3])
	for _, id := range []string{ids[0], ids[2], ids[39]} {
		if strings.Contains(err.Error(), id) {
			t.Fatalf("%q names %s", err, id)
		}
	}
}

func TestNamedMissingOutlastsAnAbort(t *testing.T) {
	s := parallelSite(t)
	l := s.join().createNamed("start", []string{"a", "b", "c"})
	s.arrive(l, "b")
	succeeds(t, l.Abort(s.ctx, "no"))
	fails(t, l.Arrive(s.ctx, "a"), latch.ErrAborted)
	s.lists(s.join().attach("start").Missing, "a", "c")
	s.reset(l)
	fails(t, errorOf(l.Missing(s.ctx)), latch.ErrAborted)
}

func TestNamedRosterReachesANodeThatMissedIt(t *testing.T) {
	s := parallelSite(t)
	ids, creator := numbered(1200), s.join()
	creator.Link(0).Cut()
	s.arrive(creator.createNamed("start", ids), ids[0])
	creator.leave()
	s.Kill(1)
	l := s.join().attach("start")
	fails(t, l.Arrive(s.ctx, "stranger"), latch.ErrUnknownID)
	s.arrive(l, ids[1])
	s.lists(l.Missing, ids[2:]...)
}
