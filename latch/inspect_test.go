package latch_test

import (
	"context"
	"testing"
	"time"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/rwlock"
)

func TestInspectAndListDescribeEachState(t *testing.T) {
	withAddrsAndClients(t, func(t *testing.T, s *site) {
		p, operator, ttl := s.join(), s.join(), latch.WithTTL(time.Hour)
		equal(t, "latches at first", len(operator.list()), 0)
		s.arrive(p.create("running", 3, ttl), "a")
		s.arrive(p.create("opened", 1, ttl), "a")
		s.arrive(p.createNamed("named", []string{"a", "b"}, ttl), "b")
		s.arrive(p.createOpen("no total", ttl), "a", "b")
		s.reset(s.reset(p.create("third round", 2, ttl)))
		succeeds(t, p.create("aborted", 2, ttl).Abort(s.ctx, "disk full"))
		succeeds(t, p.create("deleted", 2, ttl).Delete(s.ctx))
		succeeds(t, errorOf(rwlock.New(p.group, "a lock").Lock(s.ctx)))

		want := []latch.Info{
			{Name: "aborted", Count: 2, Err: latch.ErrAborted},
			{Name: "named", Count: 2, Arrived: 1, Named: true},
			{Name: "no total", Count: -1, Arrived: 2},
			{Name: "opened", Count: 1, Arrived: 1, Open: true},
			{Name: "running", Count: 3, Arrived: 1},
			{Name: "third round", Count: 2, Round: 2},
		}
		listed := operator.list()
		equal(t, "latches", len(listed), len(want))
		says(t, listed[0].Err, "disk full")
		for i, want := range want {
			want.TTL = time.Hour
			for _, got := range []latch.Info{listed[i], s.inspect(operator.attach(want.Name))} {
				got.Err = kindOf(got.Err)
				equal(t, "Info", got, want)
			}
		}
	})
}

func TestListIsCompleteAndSortedAcrossPagesAndNodes(t *testing.T) {
	s := parallelSite(t)
	names, creators := numbered(900), []party{s.join(), s.join(), s.join()}
	for node, p := range creators {
		p.Link(node).Cut()
	}
	succeeds(t, inParallel(len(names), 30, func(i int) error {
		l, err := latch.New(s.ctx, creators[i%3].group, names[i], i+1, neverRenewed)
		if err != nil {
			return err
		}
		return l.Close()
	}))
	s.Kill(2)
	operator := s.join()
	listed := operator.list()
	equal(t, "latches", len(listed), len(names))
	for i, info := range listed {
		equal(t, "Name", info.Name, names[i])
		equal(t, "Count", info.Count, i+1)
	}

	for info, err := range latch.List(s.ctx, operator.group) {
		succeeds(t, err)
		equal(t, "the first name", info.Name, names[0])
		break
	}
	cancelled, cancel := context.WithCancel(s.ctx)
	cancel()
	var errs []error
	for _, err := range latch.List(cancelled, operator.group) {
		errs = append(errs, err)
	}
	equal(t, "results under a cancelled context", len(errs), 1)
	fails(t, errs[0], context.Canceled)
}
