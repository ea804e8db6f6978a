package latch_test

import (
	"context"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/rwlock"
)

func TestInspectAndListDescribeEachState(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		p, operator, ttl := s.join(), s.join(), latch.WithTTL(time.Hour)
		site.Equal(t, "latches at first", len(operator.list()), 0)
		s.arrive(p.create("running", 3, ttl), "a")
		s.arrive(p.create("opened", 1, ttl), "a")
		s.arrive(p.createNamed("named", []string{"a", "b"}, ttl), "b")
		s.arrive(p.createOpen("no total", ttl), "a", "b")
		s.reset(s.reset(p.create("third round", 2, ttl)))
		site.Must(t, p.create("aborted", 2, ttl).Abort(s.ctx, "disk full"))
		site.Must(t, p.create("deleted", 2, ttl).Delete(s.ctx))
		site.Must(t, site.ErrorOf(rwlock.New(p.Group, "a lock").Lock(s.ctx)))

		want := []latch.Info{
			{Name: "aborted", Count: 2, Err: latch.ErrAborted, Reason: "disk full"},
			{Name: "named", Count: 2, Arrived: 1, Named: true},
			{Name: "no total", Count: -1, Arrived: 2},
			{Name: "opened", Count: 1, Arrived: 1, Open: true},
			{Name: "running", Count: 3, Arrived: 1},
			{Name: "third round", Count: 2, Round: 2},
		}
		listed := operator.list()
		site.Equal(t, "latches", len(listed), len(want))
		site.WantErrorText(t, listed[0].Err, "disk full")
		for i, want := range want {
			want.TTL = time.Hour
			for _, got := range []latch.Info{listed[i], s.inspect(operator.attach(want.Name))} {
				got.Err = kindOf(got.Err)
				site.Equal(t, "Info", got, want)
			}
		}
	})
}

func TestListIsCompleteAndSortedAcrossPagesAndNodes(t *testing.T) {
	run(t, realServers, func(t *testing.T, s *fixture) {
		names, creators := numbered(900), []party{s.join(), s.join(), s.join()}
		for node, p := range creators {
			p.Link(node).Cut()
		}
		site.Must(t, inParallel(len(names), 30, func(i int) error {
			l, err := latch.New(s.ctx, creators[i%3].Group, names[i], i+1, neverRenewed)
			if err != nil {
				return err
			}
			return l.Close()
		}))
		s.Kill(2)
		operator := s.join()
		listed := operator.list()
		site.Equal(t, "latches", len(listed), len(names))
		for i, info := range listed {
			site.Equal(t, "Name", info.Name, names[i])
			site.Equal(t, "Count", info.Count, i+1)
		}

		for info, err := range latch.List(s.ctx, operator.Group) {
			site.Must(t, err)
			site.Equal(t, "the first name", info.Name, names[0])
			break
		}
		cancelled, cancel := context.WithCancel(s.ctx)
		cancel()
		var errs []error
		for _, err := range latch.List(cancelled, operator.Group) {
			errs = append(errs, err)
		}
		site.Equal(t, "results under a cancelled context", len(errs), 1)
		site.WantError(t, errs[0], context.Canceled)
	})
}
