package proptest

import (
	"context"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/wire"
)

// newRedisClient keeps go-redis's timeouts and resends, as a user's client
// would, and turns off what cannot live in a synctest bubble.
func newRedisClient(addr string, dial func(context.Context) (net.Conn, error)) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: addr,
		Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := dial(ctx)
			if err != nil {
				conn = failedConn{addr: wire.Addr(addr), err: err}
			}
			return conn, nil
		},
		// The timers of a wait for a pooled connection are shared across bubbles.
		PoolSize:                 256,
		PipelinePoolSize:         -1,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// failedConn reports a failed dial on first use. Told of the failure itself,
// go-redis would log it and start a prober that Close does not join.
type failedConn struct {
	addr net.Addr
	err  error
}

func (c failedConn) Read([]byte) (int, error)       { return 0, c.err }
func (c failedConn) Write([]byte) (int, error)      { return 0, c.err }
func (c failedConn) LocalAddr() net.Addr            { return c.addr }
func (c failedConn) RemoteAddr() net.Addr           { return c.addr }
func (failedConn) Close() error                     { return nil }
func (failedConn) SetDeadline(time.Time) error      { return nil }
func (failedConn) SetReadDeadline(time.Time) error  { return nil }
func (failedConn) SetWriteDeadline(time.Time) error { return nil }
