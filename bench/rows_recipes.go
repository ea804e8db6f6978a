package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"

	"github.com/quorate/quorate/recipe/election"
	"github.com/quorate/quorate/recipe/semaphore"
	"github.com/quorate/quorate/rwlock"
)

func init() {
	lock := lockContenders[0]
	manyPermits := contender{
		name:  "quorate-semaphore",
		kind:  ours,
		locks: quorateSemaphore(semaphore.MaxPermits),
		about: "a semaphore of 1,000 permits",
	}
	fewPermits := contender{name: "quorate-semaphore-4", kind: ours, locks: quorateSemaphore(4), about: "one of 4"}
	doAll := contender{name: "quorate-doall", kind: ours, locks: quorateDoAll, about: "DoAll on three locks"}
	elections := []contender{
		{name: "quorate-election", kind: ours, locks: quorateElection(false), about: "Campaign and Unlock"},
		{name: "etcd-election", kind: oneEtcd, locks: etcdElection(false), about: "concurrency.Election, without fsync"},
	}
	observedElections := []contender{
		{name: "quorate-observed", kind: ours, locks: quorateElection(true), about: "an election with a follower"},
		{name: "etcd-observed", kind: oneEtcd, locks: etcdElection(true), about: "likewise"},
	}
	atMostTwiceALock := []headline{
		faster(named(quorateName)).want(atLeast(0.5)),
		shorter(medianWait, named(quorateName)).want(atLeast(0.5)),
	}
	rows = append(rows, row{
		name:       "semaphore-1",
		about:      "acquire and unlock one of 1,000 permits, 1 goroutine, against a lock",
		load:       hotName(1, 1, 0),
		contenders: []contender{manyPermits, lock},
		headlines:  atMostTwiceALock,
	}, row{
		name:       "semaphore-delayed-1",
		about:      "the same, 1 ms added to each round trip",
		delayed:    true,
		load:       hotName(1, 1, 0),
		contenders: []contender{manyPermits, lock},
		headlines:  atMostTwiceALock,
	}, row{
		name:       "semaphore-full",
		about:      "8 clients share 4 permits, 10 ms holds; 400 a second would be all",
		load:       lockLoad{clients: 8, goroutines: 1, hold: 10 * time.Millisecond},
		contenders: []contender{fewPermits},
		headlines:  []headline{own(rate), own(fairness)},
	}, row{
		name:       "doall-3",
		about:      "DoAll on three free locks, 1 goroutine, against one lock",
		load:       ownNames(1),
		contenders: []contender{doAll, lock},
		headlines:  []headline{faster(named(quorateName))},
	}, row{
		name:       "election-3",
		about:      "3 candidates win and resign in turn",
		load:       hotName(3, 1, 0),
		contenders: elections,
		headlines:  []headline{faster(named("etcd-election"))},
	}, row{
		name:       "election-observe",
		about:      "from Campaign until another client observes the leader",
		load:       hotName(1, 1, 0),
		contenders: observedElections,
		headlines:  []headline{own(medianWait).want(atMost(100)), shorter(medianWait, named("etcd-observed"))},
	})
}

// quorateSemaphore has one semaphore, whatever the name.
func quorateSemaphore(permits int) func(context.Context, servers) (lockClient, error) {
	return func(ctx context.Context, s servers) (lockClient, error) {
		group, err := s.connect(ctx)
		pool := semaphore.New(group, s.sharedName(), permits)
		return shared(func(ctx context.Context, _ string, _ mode) (unlock, error) {
			permit, err := pool.Acquire(ctx)
			return permit.Unlock, err
		}), err
	}
}

// quorateDoAll has released its locks when it returns, so it is only for names that nobody shares.
func quorateDoAll(ctx context.Context, s servers) (lockClient, error) {
	group, err := s.connect(ctx)
	nothing := func(context.Context) error { return nil }
	return shared(func(ctx context.Context, name string, _ mode) (unlock, error) {
		locks := []*rwlock.RWLock{rwlock.New(group, name+"c"), rwlock.New(group, name+"a"), rwlock.New(group, name+"b")}
		return nothing, rwlock.DoAll(ctx, nothing, locks...)
	}), err
}

// quorateElection takes leadership for a lock. If it is observed, locking includes a follower's hearing of it.
func quorateElection(observed bool) func(context.Context, servers) (lockClient, error) {
	return func(ctx context.Context, s servers) (lockClient, error) {
		candidate, err := s.connect(ctx)
		if err != nil {
			return nil, err
		}
		campaign := func(ctx context.Context, value string) (unlock, error) {
			leadership, err := election.New(candidate, s.sharedName()).Campaign(ctx, value)
			return leadership.Unlock, err
		}
		if !observed {
			return campaigner(campaign, nil), nil
		}
		follower, err := s.connect(ctx)
		leaders := make(chan string)
		go func() {
			defer close(leaders)
			for leader, err := range election.New(follower, s.sharedName()).Observe(ctx) {
				if err != nil {
					return
				}
				leaders <- leader.Value
			}
		}()
		return campaigner(campaign, leaders), err
	}
}

func etcdElection(observed bool) func(context.Context, servers) (lockClient, error) {
	connect := func(s servers) (*concurrency.Election, error) {
		client, err := etcd.New(etcd.Config{Endpoints: []string{s.Etcd}, Logger: zap.NewNop()})
		if err != nil {
			return nil, err
		}
		session, err := concurrency.NewSession(client)
		return concurrency.NewElection(session, s.sharedName()), err
	}
	return func(ctx context.Context, s servers) (lockClient, error) {
		candidate, err := connect(s)
		if err != nil {
			return nil, err
		}
		campaign := func(ctx context.Context, value string) (unlock, error) {
			return candidate.Resign, candidate.Campaign(ctx, value)
		}
		if !observed {
			return campaigner(campaign, nil), nil
		}
		follower, err := connect(s)
		if err != nil {
			return nil, err
		}
		leaders := make(chan string)
		go func() {
			defer close(leaders)
			for leader := range follower.Observe(ctx) {
				leaders <- string(leader.Kvs[0].Value)
			}
		}()
		return campaigner(campaign, leaders), nil
	}
}

// campaigner locks by a campaign with a new value, and then waits for that among leaders, if there is such a channel.
func campaigner(campaign func(ctx context.Context, value string) (unlock, error), leaders <-chan string) lockClient {
	return shared(func(ctx context.Context, _ string, _ mode) (unlock, error) {
		value := rand.Text()
		resign, err := campaign(ctx, value)
		if err != nil || leaders == nil {
			return resign, err
		}
		observed := <-leaders
		if observed != value {
			return nil, errors.Join(fmt.Errorf("%q leads, and %q was observed", value, observed), resign(ctx))
		}
		return resign, nil
	})
}
