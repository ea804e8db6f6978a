package node_test

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// With a lease of an hour, the rival can only enter if Close has released.
func TestG4CloseReleasesLeasesAndFailsWaiters(t *testing.T) {
	t.Parallel()
	c := proptest.Real(t, 3)
	g, client := join(t, c, proptest.WithLease(longLease))
	rival, _ := join(t, c, proptest.WithLease(longLease))
	ctx := patient(t)
	s := newStake(t, g)
	theirs := must(rwlock.New(rival, "theirs").Lock(ctx))(t)
	locking := background(t, func() error { return errorOf(rwlock.New(g, "theirs").Lock(ctx)) })
	waiting := background(t, func() error { return s.latch.Wait(ctx) })
	awaitWaiter(t, rwlock.New(rival, "theirs"))

	check(t, g.Close())
	if open := client.OpenSockets(); open != 0 {
		t.Errorf("%d sockets are left", open)
	}
	wantError(t, s.held.Err(), rwlock.ErrLost)
	for _, err := range []error{s.held.Err(), context.Cause(s.held.Context()), locking(), waiting(), s.latch.Err()} {
		wantError(t, err, node.ErrClosed)
	}
	check(t, theirs.Unlock(ctx))
	check(t, cycle(ctx, rwlock.New(rival, "theirs")))
	check(t, cycle(ctx, rwlock.New(rival, stakeName)))
	wantCount(t, must(latch.Attach(ctx, rival, stakeName))(t), 2)
}

func TestG4ClosedGroupRefusesEveryCall(t *testing.T) {
	t.Parallel()
	g, _ := join(t, proptest.Real(t, 1))
	var closers sync.WaitGroup
	for range 4 {
		closers.Go(func() {
			if err := g.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	closers.Wait()
	ctx, m := patient(t), rwlock.New(g, "late")
	for _, err := range []error{
		errorOf(g.Status(ctx)), errorOf(m.Lock(ctx)), errorOf(m.TryRLock(ctx)), errorOf(m.Inspect(ctx)), errorOf(m.Revoke(ctx)),
		errorOf(latch.New(ctx, g, "late", 1)), errorOf(latch.Attach(ctx, g, "late")),
	} {
		wantError(t, err, node.ErrClosed)
	}
}

func TestG4CloseLeavesNoGoroutineWhateverTheNodesDo(t *testing.T) {
	for name, fault := range map[string]func(*proptest.Link){
		"healthy": (*proptest.Link).Heal, "cut": (*proptest.Link).Cut, "silent": (*proptest.Link).BlackHole,
	} {
		t.Run(name, func(t *testing.T) { // not in parallel: it reads the process's goroutines
			g, client := join(t, proptest.Real(t, 3), proptest.WithLease(longLease))
			newStake(t, g)
			fault(client.Link(0))
			fault(client.Link(1))
			check(t, g.Close())
			if open := client.OpenSockets(); open != 0 {
				t.Errorf("%d sockets are left", open)
			}
			// A goroutine that was joined may still be on its way out.
			eventually(t, func() error {
				var stacks strings.Builder
				check(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
				left := regexp.MustCompile(`quorate/(node|latch|rwlock|actor|internal/(link|trust|register))\.|go-redis`).FindString(stacks.String())
				return unless(left == "", "a goroutine of %s is left:\n%s", left, &stacks)
			})
		})
	}
}

func TestG4CloseLeavesTheCallersClientsOpen(t *testing.T) {
	t.Parallel()
	c := proptest.Real(t, 3)
	clients := c.NewClient().RedisClients()
	g := connect(t, node.Config{Clients: clients, Lease: longLease})
	newStake(t, g)
	check(t, g.Close())
	for _, client := range clients {
		check(t, client.Ping(t.Context()).Err())
		eventually(t, func() error {
			channels, err := client.PubSubChannels(t.Context(), "*").Result()
			return cmp.Or(err, unless(len(channels) == 0, "still subscribed to %q", channels))
		})
	}
	check(t, cycle(patient(t), rwlock.New(connect(t, node.Config{Clients: clients}), stakeName)))
}

func TestG4ThousandNamesCostNoConnectionsOrChannels(t *testing.T) {
	t.Parallel()
	c := proptest.Real(t, 3)
	a, aLinks := join(t, c, proptest.WithLease(longLease))
	b, bLinks := join(t, c, proptest.WithLease(longLease))
	wantTwoOfEach := func() {
		t.Helper()
		eventually(t, func() error {
			sockets := aLinks.OpenSockets() + bLinks.OpenSockets()
			channels := c.Admin(0).PubSubChannels(t.Context(), "*").Val()
			return unless(sockets == 2*2*3 && len(channels) == 2+1, "%d sockets, and the channels %q", sockets, channels)
		})
	}
	wantTwoOfEach()

	ctx := patient(t)
	var holding, players sync.WaitGroup
	release := make(chan struct{})
	for i := range 1000 {
		holding.Add(1)
		players.Go(func() {
			name := strconv.Itoa(i)
			held, err := rwlock.New(a, name).Lock(ctx)
			holding.Done()
			if err == nil {
				successor := background(t, func() error { return cycle(ctx, rwlock.New(b, name)) })
				<-release
				err = errors.Join(held.Unlock(ctx), successor(), cycle(ctx, rwlock.New(a, name)))
			}
			if err != nil {
				t.Errorf("L4: %s: %v", name, err)
			}
		})
	}
	defer players.Wait()
	defer close(release)
	holding.Wait()
	awaitWaiter(t, rwlock.New(a, "999"))
	wantTwoOfEach()
	for range 1000 {
		release <- struct{}{}
	}
	players.Wait()
	wantTwoOfEach()
}

// Waiting for go-redis's mutex would stop a bubble's clock for good.
func TestG4CloseWhileACallersClientResubscribes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := proptest.Simulated(t, 3).NewClient()
		g := client.Connect(func(cfg *node.Config) { *cfg = node.Config{Clients: client.RedisClients()} })
		client.Link(0).Cut()
		time.Sleep(time.Millisecond)
		client.Link(0).Heal()
		client.Link(0).StallReplies()
		time.Sleep(time.Second)

		began := time.Now()
		check(t, g.Close())
		if took := time.Since(began); took > time.Second {
			t.Errorf("Close took %v", took)
		}
	})
}
