package proptest

import (
	"context"
	"net"

	"github.com/quorate/quorate/internal/redisproc"
)

// Real starts a cluster of server processes on loopback ports. It cannot be
// used in a synctest bubble, and its nodes cannot be paused on Windows.
//
// The server is $QUORATE_REDIS_SERVER, or else redis-server on PATH; the test
// fails if there is none. Every node gets serverArgs, such as "--maxmemory",
// "10mb".
func Real(t TB, nodes int, serverArgs ...string) Cluster {
	t.Helper()
	return newCluster(t, nodes, 0, func(int) server { return realServer{redisproc.Start(t, serverArgs...)} })
}

type realServer struct{ *redisproc.Server }

func (s realServer) Dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", s.Addr())
}

func (s realServer) Flush(ctx context.Context) error { return s.Admin().FlushAll(ctx).Err() }
