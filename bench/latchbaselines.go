package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

var decrementAndPublish = redis.NewScript(`
local left = redis.call('DECR', KEYS[1])
if left == 0 then redis.call('PUBLISH', ARGV[1], KEYS[1]) end
return left`)

// A counterClient makes latches as redlock4j and Redisson do: a counter on each
// node, and a message when it reaches zero. To their advantage it subscribes
// once, not once per latch.
type counterClient struct {
	nodes   []redis.UniversalClient
	channel string
	waiters sync.Map // a latch's name to a chan struct{}; the workloads have one waiter per latch
}

const everyNode = math.MaxInt

func counterLatches(nodes int, dial transport) func(context.Context, servers) (latchClient, error) {
	return func(ctx context.Context, s servers) (latchClient, error) {
		c := &counterClient{channel: s.Namespace}
		for _, addr := range s.Redis[:min(nodes, len(s.Redis))] {
			conn, err := dial(addr)
			if err != nil {
				return nil, err
			}
			c.nodes = append(c.nodes, conn)
		}
		subscription := c.nodes[0].Subscribe(ctx, c.channel)
		_, err := subscription.Receive(ctx)
		if err != nil {
			return nil, err
		}
		go c.wakeWaiters(ctx, subscription)
		return c.open, nil
	}
}

func (c *counterClient) wakeWaiters(ctx context.Context, subscription *redis.PubSub) {
	for {
		message, err := subscription.ReceiveMessage(ctx)
		if err != nil {
			return
		}
		opened, ok := c.waiters.LoadAndDelete(message.Payload)
		if ok {
			close(opened.(chan struct{}))
		}
	}
}

// onEveryNode calls the nodes in parallel; a single node costs no goroutine.
func (c *counterClient) onEveryNode(call func(i int, conn redis.UniversalClient) error) error {
	errs := make([]error, len(c.nodes))
	var others sync.WaitGroup
	for i := 1; i < len(c.nodes); i++ {
		others.Go(func() { errs[i] = call(i, c.nodes[i]) })
	}
	errs[0] = call(0, c.nodes[0])
	others.Wait()
	return errors.Join(errs...)
}

func (c *counterClient) open(ctx context.Context, name string, count int) (latchHandle, error) {
	return counterLatch{client: c, name: name}, c.onEveryNode(func(_ int, conn redis.UniversalClient) error {
		return conn.SetNX(ctx, name, count, time.Hour).Err()
	})
}

type counterLatch struct {
	client *counterClient
	name   string
}

func (l counterLatch) CountDown(ctx context.Context) error {
	return l.client.onEveryNode(func(_ int, conn redis.UniversalClient) error {
		return decrementAndPublish.Run(ctx, conn, []string{l.name}, l.client.channel).Err()
	})
}

func (l counterLatch) Count(ctx context.Context) (int, error) {
	counts := make([]int, len(l.client.nodes))
	err := l.client.onEveryNode(func(i int, conn redis.UniversalClient) (err error) {
		counts[i], err = conn.Get(ctx, l.name).Int()
		return err
	})
	return slices.Min(counts), err
}

func (l counterLatch) Wait(ctx context.Context) error {
	opened := make(chan struct{})
	l.client.waiters.Store(l.name, opened)
	defer l.client.waiters.Delete(l.name)
	left, err := l.Count(ctx)
	if err != nil || left <= 0 {
		return err
	}
	select {
	case <-opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (counterLatch) Close() error { return nil }
