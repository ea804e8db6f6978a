package transport

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A followingConn is the way to a node whose primary may change: a slot of a Cluster, or
// a Sentinel set. go-redis's own clients for those log, and leave goroutines after Close.
type followingConn struct {
	lifetime context.Context //nolint:containedctx // the group's
	name     string
	servers  connector
	asked    connector // that of the servers which find asks
	find     func() (addr string, err error)

	mayHaveMoved atomic.Bool
	primaryAddr  atomic.Pointer[string] // for those who cannot wait for turn

	turn    chan struct{} // its one slot guards primary; a mutex would stop a synctest bubble's clock
	primary *server       // nil until it has been found
}

func newFollowingConn(
	lifetime context.Context, name string, servers, asked connector, find func() (string, error),
) *followingConn {
	return &followingConn{
		lifetime: lifetime,
		name:     name,
		servers:  servers,
		asked:    asked,
		find:     find,
		turn:     make(chan struct{}, 1),
	}
}

// locate returns the primary. If the search fails, the last one that is known stays.
func (c *followingConn) locate(searchAgain bool) (*server, error) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	known := c.primary != nil
	if known && !searchAgain {
		return c.primary, nil
	}
	addr, err := c.find()
	switch {
	case err != nil && !known:
		return nil, err
	case !known:
		c.primary = c.servers.connect(c.lifetime, addr)
	case err == nil && addr != c.primary.String():
		c.primary.close()
		c.primary = c.servers.connect(c.lifetime, addr)
	}
	if err == nil {
		c.primaryAddr.Store(&addr)
	}
	return c.primary, nil
}

func (c *followingConn) Primary() string {
	addr := c.primaryAddr.Load()
	if addr == nil {
		return ""
	}
	return *addr
}

func (c *followingConn) AwaitsHandshake() bool {
	if c.Primary() == "" {
		return c.asked.awaitsHandshake.Load()
	}
	return c.servers.awaitsHandshake.Load()
}

func (c *followingConn) Process(ctx context.Context, cmd redis.Cmder) error {
	primary, err := c.locate(c.mayHaveMoved.Swap(false))
	if err != nil {
		return err
	}
	return primary.Process(ctx, cmd)
}

// Subscribe ends when Process leaves the primary.
func (c *followingConn) Subscribe(ctx context.Context, s Subscription) error {
	primary, err := c.locate(false)
	if err != nil {
		return err
	}
	subscribed := c.servers.connect(primary.dialer.lifetime, primary.String())
	defer subscribed.close()
	return subscribed.Subscribe(ctx, s)
}

func (c *followingConn) Rediscover(context.Context) { c.mayHaveMoved.Store(true) }

func (c *followingConn) Close() {
	if c.primary != nil {
		c.primary.close()
	}
}

func (c *followingConn) String() string { return c.name }
