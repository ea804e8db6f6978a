package release

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	oldlock "github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/rwlock"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
	schedules = flag.Uint64("schedules", 2, "how many random upgrades to run")
)

// Processes of both releases come, take the lock and die, while links are cut and one
// node keeps losing its data. In half the schedules, one old process runs throughout.
func TestRandomUpgrades(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runMixed(t, site.Options{}, func(_ *testing.T, s mixedSite) {
				u := &randomUpgrade{mixedSite: s, Rand: rand.New(rand.NewPCG(seed, 0))}
				u.run(seed%2 == 0)
			})
		})
	}
}

// A heldLock is a lease of either release.
type heldLock interface {
	Err() error
	Token(ctx context.Context) (uint64, error)
}

type randomUpgrade struct {
	mixedSite
	*rand.Rand
	clients   []*proptest.Client
	processes sync.WaitGroup

	mu     sync.Mutex
	holder heldLock
	token  uint64
}

func (u *randomUpgrade) run(oldKeepsRunning bool) {
	const steps = 25
	t := u.T
	first := u.startOldHolder()
	u.token = first.token
	site.Must(t, first.lease.Unlock(site.Context(t)))
	time.Sleep(mixedLease) // for every node to have the latch
	u.Snapshot(0)
	if oldKeepsRunning {
		first.Link(u.IntN(3)).Cut()
	} else {
		first.stop(t)
		time.Sleep(time.Duration(u.IntN(3)) * mixedLease)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer u.processes.Wait()
	defer cancel()
	for range steps {
		u.step(ctx)
		pauses := []time.Duration{0, time.Millisecond, 20 * time.Millisecond, mixedLease / 3, mixedLease * 3 / 2}
		time.Sleep(pauses[u.IntN(len(pauses))])
		if oldKeepsRunning {
			u.wantNoneUpgraded()
		}
	}
	cancel()
	u.processes.Wait()
	first.stop(t)

	time.Sleep(2 * mixedLease)
	g := site.Value(u.connectNew(u.NewClient()))(t)
	u.enter(site.Context(t), site.Value(rwlock.New(g, lockName).Lock(site.Context(t)))(t))
	awaitFullService(t, g)
	wantOldLatch(t, g)
}

func (u *randomUpgrade) step(ctx context.Context) {
	choice := u.IntN(10)
	switch {
	case choice < 3 || len(u.clients) == 0:
		u.start(ctx, u.runNew)
	case choice == 3:
		u.start(ctx, u.runOld)
	case choice == 4:
		u.Restart(0)
	case choice == 5:
		u.RestartStale(0)
	case choice == 6:
		u.recentClient().Link(u.IntN(3)).Cut()
	case choice == 7:
		u.recentClient().Link(u.IntN(3)).Heal()
	default:
		u.recentClient().Crash()
	}
}

func (u *randomUpgrade) recentClient() *proptest.Client {
	return u.clients[len(u.clients)-1-u.IntN(min(len(u.clients), 2))]
}

// start runs a process for a few leases at most, over slow links of which one may be cut.
func (u *randomUpgrade) start(ctx context.Context, process func(context.Context, *proptest.Client)) {
	client := u.NewClient()
	for i := range u.Addrs() {
		client.Link(i).Delay(time.Duration(u.IntN(5))*time.Millisecond, 0)
	}
	if u.IntN(2) == 0 {
		client.Link(u.IntN(3)).Cut()
	}
	u.clients = append(u.clients, client)
	u.processes.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, 3*mixedLease)
		defer cancel()
		process(ctx, client)
	})
}

func (u *randomUpgrade) runOld(ctx context.Context, client *proptest.Client) {
	g, err := u.connectOld(client)
	if err != nil {
		return
	}
	defer g.Close()
	lease, err := oldlock.New(g, lockName).Lock(ctx)
	if err == nil {
		u.enter(ctx, lease)
		<-ctx.Done()
	}
}

func (u *randomUpgrade) runNew(ctx context.Context, client *proptest.Client) {
	g, err := u.connectNew(client)
	if err != nil {
		return
	}
	defer g.Close()
	lease, err := rwlock.New(g, lockName).Lock(ctx)
	if err == nil {
		u.enter(ctx, lease)
		<-ctx.Done()
	}
}

// enter checks that the last holder's lease is over, and that the tokens rise.
func (u *randomUpgrade) enter(ctx context.Context, lease heldLock) {
	u.mu.Lock()
	if u.holder != nil && u.holder.Err() == nil {
		u.T.Errorf("a %T and a %T hold the lock together", u.holder, lease)
	}
	u.holder = lease
	before := u.token
	u.mu.Unlock()

	token, err := lease.Token(ctx)
	if err != nil {
		return
	}
	if token <= before {
		u.T.Errorf("token %d follows %d", token, before)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.token = max(u.token, token)
}
