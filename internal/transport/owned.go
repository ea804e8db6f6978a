package transport

import (
	"cmp"
	"context"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/quorum"
)

// A serverAddress is that of a single server.
type serverAddress struct{ *redis.Options }

func (a serverAddress) String() string { return a.Addr }

func (a serverAddress) open(lifetime context.Context, cfg Config) []Conn {
	return []Conn{newOwnedConn(lifetime, cfg, a.Options)}
}

// An ownedConn is a client of our own, for an entry of Config.Addrs.
type ownedConn struct {
	client *redis.Client
	dialer *dialer
}

func newOwnedConn(lifetime context.Context, cfg Config, server *redis.Options) *ownedConn {
	d := newDialer(lifetime, cfg, server)
	options := noRetryOptions(server)
	options.Dialer = d.connect
	options.CredentialsProvider = d.login
	return &ownedConn{client: redis.NewClient(options), dialer: d}
}

// noRetryOptions takes from server only where it is and how to speak to it. The
// rest is set so that go-redis neither retries, nor logs, nor starts goroutines.
func noRetryOptions(server *redis.Options) *redis.Options {
	return &redis.Options{
		Network:    server.Network,
		Addr:       server.Addr,
		DB:         server.DB,
		ClientName: server.ClientName,
		Protocol:   cmp.Or(server.Protocol, 2), // RESP3 has go-redis look for pushes around each command

		DialerRetries: 1,
		MaxRetries:    -1,
		DialTimeout:   2 * quorum.Timeout,
		ReadTimeout:   quorum.Timeout,
		WriteTimeout:  quorum.Timeout,

		PoolSize:         1,
		PipelinePoolSize: -1,
		ConnMaxIdleTime:  -1,
		ReadBufferSize:   8 << 10,
		WriteBufferSize:  16 << 10,

		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}

// Process needs no context: the end of the lifetime closes the socket, and ends a dial.
// With one, go-redis would return early and leave its dialing goroutine unjoined.
func (c *ownedConn) Process(_ context.Context, cmd redis.Cmder) error {
	ctx := context.Background()
	if err := c.client.Process(ctx, cmd); err != nil {
		dropIfLoggedOut(ctx, c.client, err)
		return explainSentinel(ctx, c.client, err)
	}
	return nil
}

func (c *ownedConn) Subscribe(ctx context.Context, s Subscription) error {
	return s.run(ctx, c.client.Subscribe(ctx))
}

// Rediscover has nothing to do, as each dial resolves the address anew.
func (c *ownedConn) Rediscover(context.Context) {}

func (c *ownedConn) Primary() string       { return "" }
func (c *ownedConn) AwaitsHandshake() bool { return c.dialer.awaitsHandshake.Load() }

func (c *ownedConn) Close() {
	_ = c.client.Close() // its sockets are closed already
	c.dialer.sockets.Wait()
}

func (c *ownedConn) String() string { return c.client.Options().Addr }
