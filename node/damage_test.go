package node_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

var junk = map[string]string{"text": "hello", "empty": "", "binary": "\x00\xff|;,", "number": "-1",
	"near miss": "0:0:0w-g-"}

func TestDamagedLockOrLatchFailsAlone(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		g := joinInService(s).Group
		rival := joinInService(s).Group
		work := startWork(t, g)
		ctx := site.Context(t)
		for name, value := range junk {
			everywhere(t, s, "HSET", hashKey, "q:"+name, value, "c:"+name, value)
			neighbour := background(t, func() error { return usable(ctx, g, "beside "+name) })
			wantError(t, site.ErrorOf(rwlock.New(g, name).Lock(ctx)), errs.ErrDamaged)
			wantError(t, site.ErrorOf(rwlock.New(g, name).Inspect(ctx)), errs.ErrDamaged)
			wantError(t, site.ErrorOf(latch.New(ctx, g, name, 1)), errs.ErrDamaged)
			wantError(t, site.ErrorOf(latch.Attach(ctx, g, name)), errs.ErrDamaged)
			site.Must(t, neighbour())
			site.Must(t, ctx.Err())
		}

		var listed []string
		for info, err := range latch.List(ctx, g) {
			if !errors.Is(err, errs.ErrDamaged) {
				listed = append(listed, site.Value(info.Name, err)(t))
			}
		}
		if len(listed) != len(junk)+1 {
			t.Errorf("the sound latches are listed as %q", listed)
		}

		s.Restart(0) // damaged latches must not keep a node from rejoining
		awaitService(t, g)
		work.finish(t, rival)
	})
}

// The restarted node and the near one already rule a quorum out. Only the distant one shows why.
func TestG5DamagedLatchKeepsNoNodeOutWhenAnotherIsDistant(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		p := joinInService(s)
		everywhere(t, s, "HSET", hashKey, "c:broken", junk["text"])
		p.Link(2).Delay(20*time.Millisecond, 20*time.Millisecond)
		s.Restart(0)
		awaitNode(t, p.Group, 0, quarantined)
		wantError(t, site.ErrorOf(latch.Attach(site.Context(t), p.Group, "broken")), errs.ErrDamaged)
		awaitService(t, p.Group)
	})
}

func TestDamagedArrivalsNeverOpenALatch(t *testing.T) {
	inParallel(t, map[string][]any{
		"another type":     {"SET", "hello"},
		"foreign elements": {"ZADD", 0, "x", 0, "y"},
	}, func(t *testing.T, damage []any) {
		s := site.New(t, site.Options{Real: true})
		g := joinInService(s).Group
		work := startWork(t, g)
		for i := range s.Addrs() {
			site.Must(t, s.Admin(i).Do(t.Context(),
				append([]any{damage[0], awaitSet(t, s.Admin(i), workName)}, damage[1:]...)...).Err())
		}
		wantError(t, site.ErrorOf(work.latch.Count(site.Context(t))), errs.ErrDamaged)
		wantError(t, work.latch.Arrive(site.Context(t), "c"), errs.ErrDamaged)
		wantError(t, work.latch.Wait(site.Context(t)), errs.ErrDamaged)
		site.Must(t, usable(site.Context(t), g, "other"))
		site.Must(t, work.held.Unlock(site.Context(t)))
	})
}

func TestDamagedBookkeepingIsHarmless(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		g := joinInService(s).Group
		rival := joinInService(s).Group
		work := startWork(t, g)
		s.Flush(0)
		awaitNode(t, g, 0, quarantined)
		everywhere(t, s, "SET", "{quorate}:changed", "hello")
		for i := range s.Addrs() {
			groups := slices.DeleteFunc(s.Admin(i).HKeys(t.Context(), hashKey).Val(),
				func(field string) bool { return !strings.HasPrefix(field, "g:") })
			for _, field := range append(groups, "sweep", "volunteer", "g:unknown", "foreign") {
				site.Must(t, s.Admin(i).HSet(t.Context(), hashKey, field, "hello").Err())
			}
		}
		everywhere(t, s, "SET", "{quorate}:watchers:"+workName, "hello")
		everywhere(t, s, "PUBLISH", "{quorate}:"+record.Channel(quorum.GroupOf(g).ID), "hello")
		awaitService(t, g)
		work.finish(t, rival)
	})
}

func TestDamagedCountersFailOnlyTheirUsers(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	g := joinInService(s).Group
	work := startWork(t, g)
	everywhere(t, s, "HSET", hashKey, "token", "hello", "floor", "hello")
	ctx := site.Context(t)
	wantError(t, site.ErrorOf(site.Value(rwlock.New(g, "other").Lock(ctx))(t).Token(ctx)), errs.ErrDamaged)
	wantError(t, site.ErrorOf(latch.New(ctx, g, "other", 1)), errs.ErrDamaged)
	work.finishLatch(t, g)
	site.Must(t, work.held.Unlock(ctx))
}

func TestDamagedNodeIsLeftOutUntilItIsCleared(t *testing.T) {
	inBubbles(t, map[string][]any{
		"hash":   {"SET", hashKey, "hello"},
		"marker": {"HSET", hashKey, "marker", "hello"},
		"blank":  {"HSET", hashKey, "marker", ""},
		"terms":  {"HSET", hashKey, "terms", "hello"},
	}, func(t *testing.T, damage []any) {
		s := site.New(t, site.Options{Lease: shortLease})
		g := joinInService(s).Group
		work := startWork(t, g)
		awaitGrant(t, s, workName, 0, 1, 2)
		site.Must(t, s.Admin(0).Do(t.Context(), damage...).Err())

		rival := s.Join().Group
		wantError(t, status(t, rival).Nodes[0].Err, errs.ErrDamaged, "delete")
		work.finish(t, rival)

		site.Must(t, s.Admin(0).Del(t.Context(), hashKey).Err())
		awaitService(t, rival)
		everywhere(t, s, damage...)
		wantError(t, refusal(t, configOf(s)), errs.ErrDamaged)
	})
}

func TestNewerFormatIsErrConfigAndLeftAlone(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	g := joinInService(s).Group
	newer := strconv.Itoa(script.Version+1) + " who knows what"
	everywhere(t, s, "HSET", hashKey, "marker", newer)

	wantError(t, refusal(t, node.Config{Addrs: s.Addrs()}), node.ErrConfig, "upgrade")
	wantError(t, site.ErrorOf(rwlock.New(g, "name").Lock(site.Context(t))), node.ErrConfig, "upgrade")
	wantError(t, site.ErrorOf(latch.New(site.Context(t), g, "name", 1)), node.ErrConfig, "upgrade")
	for i := range s.Addrs() {
		got := s.Admin(i).HGet(t.Context(), hashKey, "marker").Val()
		if got != newer {
			t.Errorf("node %d's marker became %q", i, got)
		}
	}
}
