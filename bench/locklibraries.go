package main

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
)

// None of these libraries has a shared mode, so their readers take the mutex.

var (
	failFast    = redsync.WithFailFast(true)
	neverGiveUp = redsync.WithTries(math.MaxInt)
	// Without the jitter, rivals that split the nodes would collide again.
	retrySoon = redsync.WithRetryDelayFunc(func(int) time.Duration {
		return time.Millisecond/2 + rand.N(time.Millisecond)
	})
)

type redsyncDriver func(addr string) (redsyncredis.Pool, error)

func viaGoRedis(dial transport) redsyncDriver {
	return func(addr string) (redsyncredis.Pool, error) {
		client, err := dial(addr)
		return redsyncgoredis.NewPool(client), err
	}
}

// Values of rueidis's PipelineMultiplex.
const (
	fourConnections = 2 // its default
	oneConnection   = -1
)

func viaRueidis(multiplex int) redsyncDriver {
	return func(addr string) (redsyncredis.Pool, error) {
		client, err := rueidis.NewClient(rueidis.ClientOption{
			InitAddress:       []string{addr},
			ForceSingleClient: true,
			DisableCache:      true,
			PipelineMultiplex: multiplex,
		})
		return redsyncrueidis.NewPool(rueidiscompat.NewAdapter(client)), err
	}
}

func redsyncLocks(driver redsyncDriver, options ...redsync.Option) func(context.Context, servers) (lockClient, error) {
	return func(_ context.Context, s servers) (lockClient, error) {
		var pools []redsyncredis.Pool
		for _, addr := range s.Redis {
			pool, err := driver(addr)
			if err != nil {
				return nil, err
			}
			pools = append(pools, pool)
		}
		client := redsync.New(pools...)
		return shared(func(ctx context.Context, name string, _ mode) (unlock, error) {
			mutex := client.NewMutex(name, options...)
			return func(ctx context.Context) error {
				_, err := mutex.UnlockContext(ctx)
				return err
			}, mutex.LockContext(ctx)
		}), nil
	}
}

func rueidisLocks(_ context.Context, s servers) (lockClient, error) {
	client, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidis.ClientOption{InitAddress: s.Redis[:1], ForceSingleClient: true},
		KeyMajority:    1,
		NoLoopTracking: true,
		TryNextAfter:   time.Second, // the default of 20 ms would time out on a saturated machine
	})
	return shared(func(ctx context.Context, name string, _ mode) (unlock, error) {
		_, release, err := client.WithContext(ctx, name)
		return func(context.Context) error {
			release()
			return nil
		}, err
	}), err
}

func bsmLocks(_ context.Context, s servers) (lockClient, error) {
	conn, err := autoPipelined(s.Redis[0])
	client := redislock.New(conn)
	options := &redislock.Options{RetryStrategy: redislock.LinearBackoff(time.Millisecond)}
	return shared(func(ctx context.Context, name string, _ mode) (unlock, error) {
		lock, err := client.Obtain(ctx, name, 30*time.Second, options)
		return lock.Release, err
	}), err
}

func etcdLocks(_ context.Context, s servers) (lockClient, error) {
	client, err := etcd.New(etcd.Config{Endpoints: []string{s.Etcd}, Logger: zap.NewNop()})
	// Mutexes of one session do not exclude each other, so each goroutine has its own.
	return func() (locker, error) {
		session, err := concurrency.NewSession(client)
		return func(ctx context.Context, name string, _ mode) (unlock, error) {
			mutex := concurrency.NewMutex(session, name)
			return mutex.Unlock, mutex.Lock(ctx)
		}, err
	}, err
}

// inProcessLocks is a single sync.RWMutex, whatever the name.
func inProcessLocks(context.Context, servers) (lockClient, error) {
	var mutex sync.RWMutex
	return shared(func(_ context.Context, _ string, m mode) (unlock, error) {
		var side sync.Locker = &mutex
		if m == reading {
			side = mutex.RLocker()
		}
		side.Lock()
		return func(context.Context) error {
			side.Unlock()
			return nil
		}, nil
	}), nil
}
