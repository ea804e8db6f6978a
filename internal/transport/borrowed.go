package transport

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// A borrowedConn is one of Config.Clients, which we can neither close nor interrupt. It
// runs the user's hooks, and heeds a deadline only with ContextTimeoutEnabled. So every
// call on it is made in a callGuard.
type borrowedConn struct {
	client redis.UniversalClient
	name   string

	commandCalls      callGuard
	subscriptionCalls callGuard
	answered          atomic.Bool // some command has had a reply
	pipelines         pipelineSupport
}

// borrow returns the nodes that one of Config.Clients stands for.
func borrow(cfg Config, index int, client redis.UniversalClient) []Conn {
	if _, ok := client.(*redis.ClusterClient); ok {
		return slotConns(cfg, func(int) Conn { return newBorrowedConn(index, client) })
	}
	return []Conn{newBorrowedConn(index, client)}
}

func newBorrowedConn(index int, client redis.UniversalClient) *borrowedConn {
	name := fmt.Sprintf("Clients[%d]", index)
	if plain, ok := client.(*redis.Client); ok {
		name += " " + plain.Options().Addr
	}
	return &borrowedConn{client: client, name: name, commandCalls: newCallGuard(), subscriptionCalls: newCallGuard()}
}

func (c *borrowedConn) Process(ctx context.Context, cmd redis.Cmder) error {
	args := plainArguments(cmd.Args())
	afterTimeout := c.commandCalls.occupied()
	call := userCall[any]{
		name:    "the client",
		timeout: quorum.Timeout,
		run:     func(ctx context.Context) (any, error) { return c.send(ctx, args, afterTimeout) },
	}
	value, err := call.runIn(ctx, c.commandCalls)
	cmd.(interface{ SetVal(any) }).SetVal(value)
	cmd.SetErr(err)
	return err
}

// send runs in the callGuard, on a command of its own, since it may outlive Process.
func (c *borrowedConn) send(ctx context.Context, args []any, afterTimeout bool) (any, error) {
	client := c.client
	if afterTimeout {
		client = withOurTimeouts(client)
	}
	cmd := script.Unrepeatable{Cmd: redis.NewCmd(ctx, args...)}
	err := client.Process(ctx, cmd)
	if err == nil {
		c.answered.Store(true)
		return cmd.Val(), nil
	}
	if !c.answered.Load() {
		err = recoverAlert(ctx, c.client, err)
	}
	return nil, explainSentinel(ctx, c.client, err)
}

func (c *borrowedConn) Subscribe(ctx context.Context, s Subscription) error {
	return s.run(ctx, &borrowedPubSub{client: c.client, calls: c.subscriptionCalls})
}

func (c *borrowedConn) Rediscover(ctx context.Context) {
	if cluster, ok := c.client.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx) // by itself it would dial a dead primary for a minute
	}
}

// Primary and AwaitsHandshake have nothing to tell, since the client makes its own connections.
func (c *borrowedConn) Primary() string       { return "" }
func (c *borrowedConn) AwaitsHandshake() bool { return false }

// Close leaves the client to its owner.
func (c *borrowedConn) Close() {}

func (c *borrowedConn) String() string { return c.name }

// plainArguments copies what the sender will reuse. Hooks expect strings, and
// may keep or rewrite them.
func plainArguments(args []any) []any {
	plain := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case *string:
			plain[i] = *arg
		case []byte:
			plain[i] = string(arg)
		default:
			plain[i] = arg
		}
	}
	return plain
}

// withOurTimeouts returns client with our timeouts, where go-redis offers that, so
// that calls on dead connections end instead of piling up.
func withOurTimeouts(client redis.UniversalClient) redis.UniversalClient {
	plain, ok := client.(*redis.Client)
	if !ok {
		return client
	}
	// A client that never sets a deadline would not clear ours from a pooled connection.
	if plain.Options().ReadTimeout < 0 || plain.Options().WriteTimeout < 0 {
		return client
	}
	return plain.WithTimeout(quorum.Timeout)
}
