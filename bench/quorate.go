package main

import (
	"context"
	"crypto/rand"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func quorateLocks(ctx context.Context, s servers) (lockClient, error) {
	group, err := node.Connect(ctx, node.Config{Addrs: s.Redis, Namespace: s.Namespace})
	if err != nil {
		return nil, err
	}
	return shared(func(ctx context.Context, name string, m mode) (unlock, error) {
		lock := rwlock.New(group, name)
		acquire := lock.Lock
		if m == reading {
			acquire = lock.RLock
		}
		lease, err := acquire(ctx)
		if err != nil {
			return nil, err
		}
		return lease.Unlock, nil
	}), nil
}

// quorateLocksApart turns a shared name into one for each goroutine.
func quorateLocksApart(ctx context.Context, s servers) (lockClient, error) {
	client, err := quorateLocks(ctx, s)
	return func() (locker, error) {
		lock, err := client()
		ownName := rand.Text()
		return func(ctx context.Context, _ string, m mode) (unlock, error) { return lock(ctx, ownName, m) }, err
	}, err
}

func quorateLatches(ctx context.Context, s servers) (latchClient, error) {
	group, err := node.Connect(ctx, node.Config{Addrs: s.Redis, Namespace: s.Namespace})
	return func(ctx context.Context, name string, count int) (latchHandle, error) {
		return latch.New(ctx, group, name, count)
	}, err
}
