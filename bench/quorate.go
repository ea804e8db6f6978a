package main

import (
	"context"
	"crypto/rand"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func (s servers) connect(ctx context.Context) (*node.Group, error) {
	return node.Connect(ctx, node.Config{Addrs: s.Redis, Namespace: s.Namespace})
}

func quorateLocks(options ...rwlock.Option) func(context.Context, servers) (lockClient, error) {
	return func(ctx context.Context, s servers) (lockClient, error) {
		group, err := s.connect(ctx)
		return groupLocks(group, options...), err
	}
}

// groupLocks keeps a goroutine's RWLock while the name stays the same, as a program would.
func groupLocks(group *node.Group, options ...rwlock.Option) lockClient {
	return func() (locker, error) {
		var lock *rwlock.RWLock
		var lockName string
		return func(ctx context.Context, name string, m mode) (unlock, error) {
			if name != lockName {
				lock = rwlock.New(group, name, options...)
				lockName = name
			}
			acquire := lock.Lock
			if m == reading {
				acquire = lock.RLock
			}
			lease, err := acquire(ctx)
			if err != nil {
				return nil, err
			}
			return lease.Unlock, nil
		}, nil
	}
}

// quorateLocksBesideReader holds a read lease on the shared name for as long as the trial lasts.
func quorateLocksBesideReader(ctx context.Context, s servers) (lockClient, error) {
	group, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	_, err = rwlock.New(group, s.sharedName()).RLock(ctx)
	return groupLocks(group), err
}

// quorateLocksApart turns a shared name into one for each goroutine.
func quorateLocksApart(ctx context.Context, s servers) (lockClient, error) {
	client, err := quorateLocks()(ctx, s)
	return func() (locker, error) {
		lock, err := client()
		ownName := rand.Text()
		return func(ctx context.Context, _ string, m mode) (unlock, error) { return lock(ctx, ownName, m) }, err
	}, err
}

func quorateLatches(ctx context.Context, s servers) (latchClient, error) {
	group, err := s.connect(ctx)
	return func(ctx context.Context, name string, count int) (latchHandle, error) {
		return latch.New(ctx, group, name, count)
	}, err
}
