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
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// With a lease of an hour, the rival can only enter if Close has released.
func TestG4CloseReleasesLeasesAndFailsWaiters(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		p := joinInService(s, proptest.WithLease(longLease))
		rival := joinInService(s, proptest.WithLease(longLease)).Group
		ctx := site.Context(t)
		work := startWork(t, p.Group)
		theirs := site.Value(rwlock.New(rival, "theirs").Lock(ctx))(t)
		locking := background(t, func() error { return site.ErrorOf(rwlock.New(p.Group, "theirs").Lock(ctx)) })
		waiting := background(t, func() error { return work.latch.Wait(ctx) })
		awaitWaiter(t, rwlock.New(rival, "theirs"))

		site.Must(t, p.Group.Close())
		open := p.OpenSockets()
		if open != 0 {
			t.Errorf("%d sockets are left", open)
		}
		wantError(t, work.held.Err(), rwlock.ErrLost)
		for _, err := range []error{work.held.Err(), context.Cause(work.held.Context()), locking(), waiting(),
			work.latch.Err()} {
			wantError(t, err, node.ErrClosed)
		}
		site.Must(t, theirs.Unlock(ctx))
		site.Must(t, cycle(ctx, rwlock.New(rival, "theirs")))
		site.Must(t, cycle(ctx, rwlock.New(rival, workName)))
		wantCount(t, site.Value(latch.Attach(ctx, rival, workName))(t), 2)
	})
}

// Not in a bubble: the Closes wait for each other on a mutex, which would stop its clock.
func TestG4ClosedGroupRefusesEveryCall(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Nodes: 1, Real: true})
	g := joinInService(s).Group
	var closers sync.WaitGroup
	for range 4 {
		closers.Go(func() {
			if err := g.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	closers.Wait()
	ctx := site.Context(t)
	m := rwlock.New(g, "late")
	for _, err := range []error{
		site.ErrorOf(g.Status(ctx)), site.ErrorOf(m.Lock(ctx)), site.ErrorOf(m.TryRLock(ctx)),
		site.ErrorOf(m.Inspect(ctx)), site.ErrorOf(m.Revoke(ctx)),
		site.ErrorOf(latch.New(ctx, g, "late", 1)), site.ErrorOf(latch.Attach(ctx, g, "late")),
	} {
		wantError(t, err, node.ErrClosed)
	}
}

var libraryFrame = regexp.MustCompile(`quorate/(node|latch|rwlock|actor|` +
	`internal/(quorum|transport|membership|coordinator|callback|(lock|latch)/\w+))\.|go-redis`)

func TestG4CloseLeavesNoGoroutineWhateverTheNodesDo(t *testing.T) {
	for name, fault := range map[string]func(*proptest.Link){
		"healthy": (*proptest.Link).Heal, "cut": (*proptest.Link).Cut, "silent": (*proptest.Link).BlackHole,
	} {
		t.Run(name, func(t *testing.T) { // not in parallel: it reads the process's goroutines
			s := site.New(t, site.Options{Real: true})
			p := joinInService(s, proptest.WithLease(longLease))
			startWork(t, p.Group)
			fault(p.Link(0))
			fault(p.Link(1))
			site.Must(t, p.Group.Close())
			open := p.OpenSockets()
			if open != 0 {
				t.Errorf("%d sockets are left", open)
			}
			// A goroutine that was joined may still be on its way out.
			site.Eventually(t, "the goroutines end", func() error {
				var stacks strings.Builder
				site.Must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
				left := libraryFrame.FindString(stacks.String())
				return unless(left == "", "a goroutine of %s is left:\n%s", left, &stacks)
			})
		})
	}
}

func TestG4CloseLeavesTheCallersClientsOpen(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		clients := s.NewClient().RedisClients()
		g := connect(t, node.Config{Clients: clients, Lease: longLease})
		startWork(t, g)
		site.Must(t, g.Close())
		for _, client := range clients {
			site.Must(t, client.Ping(t.Context()).Err())
			site.Eventually(t, "the subscription ends", func() error {
				channels, err := client.PubSubChannels(t.Context(), "*").Result()
				return cmp.Or(err, unless(len(channels) == 0, "still subscribed to %q", channels))
			})
		}
		site.Must(t, cycle(site.Context(t), rwlock.New(connect(t, node.Config{Clients: clients}), workName)))
	})
}

func TestG4ThousandNamesCostNoConnectionsOrChannels(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	a := joinInService(s, proptest.WithLease(longLease))
	b := joinInService(s, proptest.WithLease(longLease))
	wantTwoOfEach := func() {
		t.Helper()
		site.Eventually(t, "each group has two sockets and two channels", func() error {
			sockets := a.OpenSockets() + b.OpenSockets()
			channels := s.Admin(0).PubSubChannels(t.Context(), "*").Val()
			return unless(sockets == 2*2*3 && len(channels) == 2*2, "%d sockets, and the channels %q", sockets, channels)
		})
	}
	wantTwoOfEach()

	ctx := site.Context(t)
	var holding, players sync.WaitGroup
	release := make(chan struct{})
	for i := range 1000 {
		holding.Add(1)
		players.Go(func() {
			name := strconv.Itoa(i)
			held, err := rwlock.New(a.Group, name).Lock(ctx)
			holding.Done()
			if err == nil {
				successor := background(t, func() error { return cycle(ctx, rwlock.New(b.Group, name)) })
				<-release
				err = errors.Join(held.Unlock(ctx), successor(), cycle(ctx, rwlock.New(a.Group, name)))
			}
			if err != nil {
				t.Errorf("L4: %s: %v", name, err)
			}
		})
	}
	defer players.Wait()
	defer close(release)
	holding.Wait()
	awaitWaiter(t, rwlock.New(a.Group, "999"))
	wantTwoOfEach()
	for range 1000 {
		release <- struct{}{}
	}
	players.Wait()
	wantTwoOfEach()
}

// Waiting for go-redis's mutex would stop a bubble's clock for good.
func TestG4CloseWhileACallersClientResubscribes(t *testing.T) {
	site.Run(t, site.Options{Clients: true}, func(t *testing.T, s *site.Site) {
		p := s.Join()
		p.Link(0).Cut()
		time.Sleep(time.Millisecond)
		p.Link(0).Heal()
		p.Link(0).StallReplies()
		time.Sleep(time.Second)

		began := time.Now()
		site.Must(t, p.Group.Close())
		took := time.Since(began)
		if took > time.Second {
			t.Errorf("Close took %v", took)
		}
	})
}
