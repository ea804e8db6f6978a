package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/node"
)

// A testbed is the servers that all trials of a run share.
type testbed struct {
	nodes           nodes
	etcd            *etcdServer // nil if it is not installed, or not wanted
	relay           *relay
	direct, delayed servers
	description     []string
}

// startTestbed returns a testbed to close, also with an error.
func startTestbed(ctx context.Context, nodeCount int, wantEtcd bool) (b *testbed, err error) {
	b = new(testbed)
	b.nodes, err = startNodes(nodeCount)
	if err != nil {
		return b, err
	}
	b.relay, err = startRelay(ctx, addedDelay)
	if err != nil {
		return b, err
	}
	b.direct.Redis = b.nodes.addrs()
	for _, addr := range b.direct.Redis {
		front, err := b.relay.front(ctx, addr)
		if err != nil {
			return b, err
		}
		b.delayed.Redis = append(b.delayed.Redis, front)
	}
	direct, directErr := roundTrip(ctx, b.direct.Redis[0])
	delayed, delayedErr := roundTrip(ctx, b.delayed.Redis[0])
	if err := errors.Join(directErr, delayedErr); err != nil {
		return b, err
	}
	pings := fmt.Sprintf("An idle PING takes %s ms, and %s ms through the relay that adds the delay. "+
		"The delayed rows show what it added under load.", number(milliseconds(direct)), number(milliseconds(delayed)))
	b.description = []string{describeMachine(), describeLibraries(), b.nodes.describe(ctx), pings}
	if !wantEtcd {
		return b, nil
	}
	return b, b.addEtcd(ctx)
}

func (b *testbed) addEtcd(ctx context.Context) (err error) {
	b.etcd, err = startEtcd(ctx)
	if b.etcd == nil {
		b.description = append(b.description, etcdAbsent)
		return err
	}
	b.description = append(b.description, b.etcd.describe(ctx))
	b.direct.Etcd = b.etcd.addr
	b.delayed.Etcd, err = b.relay.front(ctx, b.etcd.addr)
	return err
}

// roundTrip returns the median time of a PING.
func roundTrip(ctx context.Context, addr string) (time.Duration, error) {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer client.Close()
	times := make([]time.Duration, 101)
	for i := range times {
		start := time.Now()
		if err := client.Ping(ctx).Err(); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	return percentile(times, 50), nil
}

func (b *testbed) close() {
	b.nodes.close()
	if b.etcd != nil {
		b.etcd.close()
	}
}

func (b *testbed) servers(delayed bool) servers {
	s := b.direct
	if delayed {
		s = b.delayed
	}
	s.Namespace = rand.Text()[:8]
	return s
}

// declare spares a trial's namespace its first quarantine.
func (b *testbed) declare(ctx context.Context, namespace string) error {
	return node.Init(ctx, node.Config{Addrs: b.direct.Redis, Namespace: namespace})
}

// victim is the node that faults hit.
func (b *testbed) victim() *redisproc.Server { return b.nodes[len(b.nodes)-1] }

// A meter tells what some servers have spent.
type meter interface {
	usage(context.Context) (usage, error)
	takeSlowScripts(context.Context) ([]time.Duration, error)
}

// meter covers the running servers of a contender.
func (b *testbed) meter(k kind, faulted bool) meter {
	switch {
	case k == oneEtcd:
		return b.etcd
	case k == oneRedis:
		return b.nodes[:1]
	case faulted:
		return b.nodes[:len(b.nodes)-1]
	}
	return b.nodes
}
