package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

const (
	defaultNamespace = "quorate"
	defaultLease     = 30 * time.Second
)

// A Config says which nodes a group uses, and how. Only one of Addrs and Clients
// is needed. All clients of a namespace must list the same nodes, in any order.
type Config struct {
	// Addrs has one entry for each independent Redis server: host, host:port,
	// the path of a unix socket, or a redis://, rediss://, valkey://, valkeys://
	// or unix:// URL. Blank entries are skipped.
	Addrs []string

	// Clients are the caller's own, one for each node, to be used instead of
	// Addrs. A node may be a Sentinel set or a Cluster. They are never closed.
	Clients []redis.UniversalClient

	// Namespace keeps these locks and latches apart from others on the same
	// servers. The default is "quorate".
	Namespace string

	// Lease is how long a lock outlives a holder that has died, from 100 ms to
	// 24 h. A namespace keeps the lease of its first client, 30 s if that set
	// none. Later clients get it by default, and may choose a shorter one.
	Lease time.Duration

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

	// TLS, if set, is used for all entries of Addrs except unix sockets.
	TLS *tls.Config

	// Dial, if set, makes the connections to Addrs. TLS goes on top.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// An Observer is a set of hooks for metrics, each of which may be nil. They are
// called concurrently, also from the group's own goroutines, so they must return
// quickly and must not use the group.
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
}

func configError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrConfig, fmt.Sprintf(format, args...))
}

// complete checks c and fills in its defaults, except for the lease.
func (c *Config) complete() error {
	if c.Identity == "" {
		host, _ := os.Hostname()
		c.Identity = fmt.Sprintf("%s:%d", host, os.Getpid())
	}
	c.Namespace, c.Logger = cmp.Or(c.Namespace, defaultNamespace), cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	hasAddrs := slices.ContainsFunc(c.Addrs, func(addr string) bool { return tidy(addr) != "" })
	switch {
	case !hasAddrs && len(c.Clients) == 0:
		return configError("no nodes; set Config.Addrs or Config.Clients")
	case hasAddrs && len(c.Clients) > 0:
		return configError("both Config.Addrs and Config.Clients are set; keep one")
	case !hasAddrs && (c.Username != "" || c.Password != "" || c.TLS != nil || c.Dial != nil):
		return configError("Config.Username, Password, TLS and Dial apply only to Addrs; set them on the Clients instead")
	case c.Lease != 0 && (c.Lease < link.MinLease || c.Lease > store.MaxTerm):
		return configError("Config.Lease is %v; use at least %v and at most %v, or 0 for the namespace's", c.Lease, link.MinLease, store.MaxTerm)
	}
	for i, client := range c.Clients {
		if err := checkClient(client); err != nil {
			return configError("Config.Clients[%d] %v", i, err)
		}
	}
	return cmp.Or(link.CheckName("Config.Namespace", c.Namespace), link.CheckName("Config.Identity", c.Identity))
}

func checkClient(client redis.UniversalClient) error {
	if value := reflect.ValueOf(client); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return fmt.Errorf("is nil; pass a client for each node")
	}
	switch client.(type) {
	case *redis.Ring, *redis.MultiDBClient:
		return fmt.Errorf("is a %T, which moves keys between unrelated servers; pass one client for each server", client)
	case *redis.AutoPipeliner:
		return fmt.Errorf("is a %T, which resends commands; pass the client that it wraps", client)
	}
	return nil
}
