package node_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func TestLogHasOneRecordPerChange(t *testing.T) {
	inBubbles(t, map[string]func(*testing.T, *proptest.Link, *redis.Client) (undo func()){
		"cut off": func(_ *testing.T, l *proptest.Link, _ *redis.Client) func() { l.Cut(); return l.Heal },
		// A full node still takes releases, which must not pass for its recovery.
		"full": func(t *testing.T, _ *proptest.Link, admin *redis.Client) func() { return writeFaults["OOM"](t, admin) },
	}, func(t *testing.T, fault func(*testing.T, *proptest.Link, *redis.Client) func()) {
		s := site.New(t, site.Options{Lease: shortLease})
		var records logbook
		p := joinInService(s, records.attach)
		addr := s.Addrs()[0]
		records.awaitRecord(t, addr, "in service")
		before := len(records.matching(addr))
		var held []*rwlock.Lease
		for i := range 10 {
			held = append(held, site.Value(rwlock.New(p.Group, strconv.Itoa(i)).Lock(site.Context(t)))(t))
		}
		wantRecords := func(want int) {
			t.Helper()
			site.Eventually(t, "the change is logged",
				func() error { return unless(len(records.matching(addr)) >= before+want, "only %q", records.all()) })
			for range 5 { // a lease's worth of calls and probes
				site.Must(t, held[0].Unlock(site.Context(t)))
				site.Must(t, cycle(site.Context(t), rwlock.New(p.Group, "name")))
				held = held[1:]
				time.Sleep(shortLease / 5)
			}
			got := records.matching(addr)[before:]
			if len(got) != want {
				t.Fatalf("want %d records, got %d: %q", want, len(got), got)
			}
		}
		undo := fault(t, p.Link(0), s.Admin(0))
		wantRecords(1)
		records.awaitRecord(t, addr, "level=WARN")
		undo()
		wantRecords(2)
	})
}

type observation struct {
	name  string
	write bool
	took  time.Duration
	err   error
}

func TestObserverSeesWaitsAndHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits, holds, latchWaits journal[observation]
		into := func(j *journal[observation]) func(string, bool, time.Duration, error) {
			return func(name string, write bool, took time.Duration, err error) {
				j.add(observation{name: name, write: write, took: took, err: err})
			}
		}
		s := site.New(t, site.Options{Nodes: 1, Lease: shortLease})
		p := joinInService(s, func(cfg *node.Config) {
			cfg.Observer = node.Observer{
				LockWaited: into(&waits), LeaseEnded: into(&holds),
				LatchWaited: func(name string, took time.Duration, err error) { into(&latchWaits)(name, false, took, err) },
			}
		})
		const pause = 400 * time.Millisecond
		ctx := site.Context(t)
		m := rwlock.New(p.Group, "lock")

		held := site.Value(m.Lock(ctx))(t)
		wantError(t, site.ErrorOf(m.RLock(site.Within(t, pause))), context.DeadlineExceeded)
		site.Must(t, held.Unlock(ctx))
		l := site.Value(latch.New(ctx, p.Group, "gate", 1))(t)
		wantError(t, l.Wait(site.Within(t, pause)), context.DeadlineExceeded)
		site.Must(t, l.CountDown(ctx))
		site.Must(t, l.Wait(ctx))
		held = site.Value(m.RLock(ctx))(t)
		p.Link(0).Cut()
		<-held.Done()

		for j, want := range map[*journal[observation]][]observation{
			&waits:      {{"lock", true, 0, nil}, {"lock", false, pause / 2, context.DeadlineExceeded}, {"lock", false, 0, nil}},
			&holds:      {{"lock", true, pause / 2, nil}, {"lock", false, pause / 2, rwlock.ErrLost}},
			&latchWaits: {{"gate", false, pause / 2, context.DeadlineExceeded}, {"gate", false, 0, nil}},
		} {
			got := j.await(t, len(want))
			if !slices.EqualFunc(got, want, func(got, want observation) bool {
				return got.name == want.name && got.write == want.write && got.took >= want.took && errors.Is(got.err, want.err)
			}) {
				t.Errorf("observed %+v, want %+v or slower", got, want)
			}
		}
	})
}

// nodeChanges keeps what the observer is told about one node.
type nodeChanges struct{ journal[error] }

func (n *nodeChanges) watch(addr string) adjustment {
	return func(cfg *node.Config) {
		cfg.Observer.NodeChanged = func(changed string, err error) {
			if changed == addr {
				n.add(err)
			}
		}
	}
}

// awaitLast waits until the latest change mentions word.
func (n *nodeChanges) awaitLast(t *testing.T, word string) {
	t.Helper()
	site.Eventually(t, "the observer is told", func() error {
		all := n.all()
		return unless(len(all) > 0 && strings.Contains(fmt.Sprint(all[len(all)-1]), word), "want %q last, got %q", word, all)
	})
}

func TestObserverSeesANodeLeaveAndRejoin(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		var changes nodeChanges
		s.Join(proptest.WithLease(shortLease), changes.watch(s.Addrs()[0]))
		changes.awaitLast(t, "<nil>")
		s.Kill(0)
		site.Eventually(t, "the observer is told of the death", func() error {
			return unless(changes.all()[len(changes.all())-1] != nil, "the node's death went unnoticed")
		})
		s.Restart(0)
		changes.awaitLast(t, inQuarantine)
		changes.awaitLast(t, "<nil>")
	})
}

func TestG8StartedHooksThatMisbehaveCostNoLease(t *testing.T) {
	panicAtTheEnd := func(error) { panic("a bug") }
	inBubbles(t, map[string]node.Observer{
		"panic at the start": {
			LockWaitStarted:  func(context.Context, string, bool) func(error) { panic("a bug") },
			LeaseStarted:     func(context.Context, string, bool) (context.Context, func(error)) { panic("a bug") },
			LatchWaitStarted: func(context.Context, string) func(error) { panic("a bug") },
		},
		"no context, and a panic at the end": {
			LockWaitStarted:  func(context.Context, string, bool) func(error) { return panicAtTheEnd },
			LeaseStarted:     func(context.Context, string, bool) (context.Context, func(error)) { return nil, panicAtTheEnd },
			LatchWaitStarted: func(context.Context, string) func(error) { return panicAtTheEnd },
		},
	}, func(t *testing.T, observer node.Observer) {
		ctx := site.Context(t)
		var records logbook
		s := site.New(t, site.Options{Nodes: 1})
		g := s.Join(records.attach, func(cfg *node.Config) { cfg.Observer = observer }).Group
		site.Must(t, rwlock.New(g, "name").Do(ctx, site.Value(latch.New(ctx, g, "open", 0))(t).Wait))
		site.Must(t, tryCycle(ctx, g, "name"))
		records.awaitRecord(t, "observer has panicked")
	})
}
