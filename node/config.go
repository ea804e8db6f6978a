package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/transport"
)

const (
	defaultNamespace = "quorate"
	defaultLease     = 30 * time.Second
)

// A Config says which nodes a group uses, and how. Set either Addrs or Clients,
// not both. All clients of a namespace must list the same nodes, in any order.
type Config struct {
	// Addrs has one entry for each independent Redis server: host, host:port,
	// the path of a unix socket, or a redis://, rediss://, valkey://, valkeys://
	// or unix:// URL. Blank entries are skipped. An entry that is none of these is
	// an ErrConfig, which gives its position and not its text.
	//
	// A whole Cluster or Sentinel set is one entry too. Write rediss+ for TLS, and
	// one addr for each further server to ask:
	//
	//	redis+cluster://user:password@host:6379?addr=host2:6379
	//	redis+sentinel://host:26379?master_name=main&addr=host2:26379
	Addrs []string

	// Clients are the caller's own, one for each node, to be used instead of
	// Addrs. A node may be a Sentinel set or a Cluster. They are never closed.
	// Whatever their timeouts, a call is given up after 1.5 s, and one whose hook
	// panics counts as a failure of that node.
	Clients []redis.UniversalClient

	// Shards makes so many nodes of one Cluster, up to 64: a redis+cluster:// URL or a
	// ClusterClient, which must be the only entry. Each node is a slot that follows from
	// the Namespace, and needs a primary of its own at a first start. With 3, leases and
	// latches outlast the failover of any one primary. All clients of a namespace must
	// set the same number. By default a Cluster is one node.
	Shards int

	// Namespace keeps these locks and latches apart from others on the same
	// servers. The default is "quorate".
	Namespace string

	// Lease is how long a lock outlives a holder that has died, from 100 ms to
	// 24 h. A namespace keeps the lease of its first client, 30 s if that set
	// none. Later clients get it by default, and may choose a shorter one. But for
	// locks to survive the loss of most nodes at once, all set the same or none does.
	Lease time.Duration

	// AssumeNoRollback allows servers that give scripts no replication id which can be
	// believed, such as Redis Cloud, ElastiCache Serverless, Kvrocks or Dragonfly. On
	// those, a node that comes back empty is still noticed, and does no harm. One that
	// comes back with older data, after a failover or from a snapshot, may not be: a
	// lock can then have two holders, and a latch can lose arrivals. Wherever there
	// is such an id, it is used as usual.
	AssumeNoRollback bool

	// WaitForQuorum makes Connect keep trying until its context ends, for a service
	// that may start before its servers. Init likewise waits for all nodes. An
	// ErrConfig still ends either at once.
	WaitForQuorum bool

	// Logger gets one record for each change that an operator should know of.
	// The default is silence.
	Logger *slog.Logger

	// Identity is shown with this group's holders and waiters. The default is
	// the host name and process id.
	Identity string

	// Observer is told of waits, holds and the nodes' health.
	Observer Observer

	// Username and Password serve the entries of Addrs that have none.
	Username, Password string

	// Credentials, if set, takes the place of Username and Password. It is asked
	// for each new connection, so a password may change under a running group. It
	// is called concurrently, and should keep a token that is slow to fetch. If it
	// fails, the node is down until the next attempt.
	Credentials func(context.Context) (username, password string, err error)

	// TLS, if set, is used for all entries of Addrs except unix sockets.
	TLS *tls.Config

	// Dial, if set, makes the connections to Addrs. TLS goes on top.
	//
	// Dial, Credentials and the TLS handshake with its callbacks each get 1.5 s.
	// Taking longer, or a panic, fails that connection.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// An Observer is a set of hooks for metrics and traces, each of which may be nil.
// They are called concurrently: on the goroutine whose call they report, or else from
// a queue. So they should return quickly. A panic in one is logged, and does no harm.
type Observer struct {
	// LockWaited is called when an attempt to take a lock ends, with its error.
	LockWaited func(name string, write bool, waited time.Duration, err error)
	// LeaseEnded is called when a lease ends. The error is nil if it was
	// unlocked, and otherwise says why it was lost.
	LeaseEnded func(name string, write bool, held time.Duration, err error)
	// LatchWaited is called when a latch's Wait returns, with its error.
	LatchWaited func(name string, waited time.Duration, err error)
	// NodeChanged is called when a node enters service, with a nil error, and
	// when it leaves service or the reason for that changes.
	NodeChanged func(addr string, err error)

	// LockWaitStarted is called when an attempt to take a lock starts, with the
	// caller's context. Unless end is nil, it is called once, as LockWaited is.
	LockWaitStarted func(ctx context.Context, name string, write bool) (end func(error))
	// LeaseStarted is the same for a lease, and end is called as LeaseEnded is. It
	// returns ctx, or ctx with further values, from which the holder's contexts come.
	LeaseStarted func(ctx context.Context, name string, write bool) (_ context.Context, end func(error))
	// LatchWaitStarted is the same for a latch's Wait.
	LatchWaitStarted func(ctx context.Context, name string) (end func(error))
}

// applyDefaults checks c and fills in its defaults, except for the lease.
func (c *Config) applyDefaults() error {
	if c.Identity == "" {
		host, _ := os.Hostname()
		c.Identity = fmt.Sprintf("%s:%d", host, os.Getpid())
	}
	c.Namespace = cmp.Or(c.Namespace, defaultNamespace)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return cmp.Or(
		c.transport().Check(),
		checkLease(c.Lease),
		errs.CheckName("Config.Namespace", c.Namespace),
		errs.CheckName("Config.Identity", c.Identity),
	)
}

func checkLease(lease time.Duration) error {
	inRange := lease >= quorum.MinLease && lease <= queue.MaxTTL
	if lease == 0 || inRange {
		return nil
	}
	return fmt.Errorf("%w: Config.Lease is %v; use at least %v and at most %v, or 0 for the namespace's",
		ErrConfig, lease, quorum.MinLease, queue.MaxTTL)
}

func (c *Config) transport() transport.Config {
	return transport.Config{
		Addrs:       c.Addrs,
		Clients:     c.Clients,
		Shards:      c.Shards,
		Namespace:   script.Namespace(c.Namespace),
		Username:    c.Username,
		Password:    c.Password,
		Credentials: c.Credentials,
		TLS:         c.TLS,
		Dial:        c.Dial,
	}
}
