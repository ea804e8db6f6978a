package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/wire"
)

// A connection is the go-redis client of one node.
type connection struct {
	redis.UniversalClient
	name     string
	borrowed bool // it is the caller's, so we can neither close nor interrupt it
}

// connections returns one for each node of cfg. The sockets of those that are not
// borrowed close when life ends, which ends every call on them at once.
func connections(life context.Context, cfg *Config, sockets *sync.WaitGroup) ([]connection, error) {
	var all []connection
	for i, client := range cfg.Clients {
		name := fmt.Sprintf("Clients[%d]", i)
		if plain, ok := client.(*redis.Client); ok {
			name += " " + plain.Options().Addr
		}
		all = append(all, connection{client, name, true})
	}
	var parsed []*redis.Options
	first := map[string]int{}
	for i, addr := range cfg.Addrs {
		if tidy(addr) == "" {
			continue
		}
		options, err := parseAddr(addr)
		if err != nil {
			return nil, configError("Config.Addrs[%d] %v", i, err)
		}
		if j, twice := first[strings.ToLower(options.Addr)]; twice {
			return nil, configError("Config.Addrs[%d] and Addrs[%d] are the same server, listed twice; list independent servers, each once", j, i)
		}
		first[strings.ToLower(options.Addr)] = i
		parsed = append(parsed, options)
	}
	for _, options := range parsed {
		all = append(all, connection{UniversalClient: newClient(life, cfg, options, sockets), name: options.Addr})
	}
	return all, nil
}

// newClient takes from a URL only where the server is and how to log in. The
// rest is set so that go-redis neither retries, nor logs, nor starts goroutines.
func newClient(life context.Context, cfg *Config, url *redis.Options, sockets *sync.WaitGroup) *redis.Client {
	d := dialer{life: life, sockets: sockets, dial: cfg.Dial, tls: url.TLSConfig}
	if d.dial == nil {
		d.dial = (&net.Dialer{}).DialContext
	}
	if cfg.TLS != nil && url.Network != "unix" {
		host, _, _ := net.SplitHostPort(url.Addr)
		d.tls = cfg.TLS.Clone()
		d.tls.ServerName = cmp.Or(d.tls.ServerName, host)
	}
	return redis.NewClient(&redis.Options{
		Network: url.Network, Addr: url.Addr, DB: url.DB, ClientName: url.ClientName,
		Username: cmp.Or(url.Username, cfg.Username), Password: cmp.Or(url.Password, cfg.Password),
		Protocol: cmp.Or(url.Protocol, 2), // RESP3 has go-redis look for pushes around each command
		Dialer:   d.connect, DialerRetries: 1, MaxRetries: -1,
		DialTimeout: 2 * link.Patience, ReadTimeout: link.Patience, WriteTimeout: link.Patience,
		PoolSize: 1, PipelinePoolSize: -1, ConnMaxIdleTime: -1, ReadBufferSize: 8 << 10, WriteBufferSize: 16 << 10,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

type dialer struct {
	life    context.Context //nolint:containedctx // go-redis dials under a context of its own
	sockets *sync.WaitGroup
	dial    func(ctx context.Context, network, addr string) (net.Conn, error)
	tls     *tls.Config
}

// connect reports a failure as a connection that fails; wire.Failed says why.
func (d dialer) connect(_ context.Context, network, addr string) (net.Conn, error) {
	if d.life.Err() != nil {
		return wire.Failed(&net.TCPAddr{}, ErrClosed), nil //nolint:nilerr // see above
	}
	ctx, cancel := context.WithTimeout(d.life, link.Patience)
	defer cancel()
	raw, err := d.dial(ctx, network, addr)
	if err != nil {
		return wire.Failed(&net.TCPAddr{}, err), nil //nolint:nilerr // see above
	}
	d.sockets.Add(1)
	s := &socket{Conn: raw, closed: d.sockets.Done}
	s.forget = context.AfterFunc(d.life, func() { _ = s.shut() })
	if d.tls != nil {
		return tls.Client(s, d.tls), nil // shakes hands on first use, under that call's deadline
	}
	return s, nil
}

// A socket is closed by go-redis or by the end of the group, whichever is first.
type socket struct {
	net.Conn
	closed func()
	forget func() bool
}

func (s *socket) Close() error {
	if s.forget() {
		return s.shut()
	}
	return nil
}

func (s *socket) shut() error {
	defer s.closed()
	return s.Conn.Close()
}
