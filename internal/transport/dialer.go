package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// A dialer makes the connections to one entry of Config.Addrs. Each step may run
// the user's code, and gets quorum.Timeout.
type dialer struct {
	lifetime context.Context //nolint:containedctx // go-redis dials under a context of its own
	sockets  sync.WaitGroup  // those that are open
	steps    callGuard
	// awaitsHandshake outlasts a handshake that times out, as its callers' timeouts end with it.
	awaitsHandshake *atomic.Bool

	dial        func(ctx context.Context, network, addr string) (net.Conn, error)
	tls         *tls.Config
	credentials func(context.Context) (username, password string, err error)
	inURL       account
	latest      atomic.Pointer[account] // from the Config
}

type account struct{ username, password string }

func newDialer(lifetime context.Context, cfg Config, server *redis.Options) *dialer {
	d := &dialer{
		lifetime:    lifetime,
		steps:       newCallGuard(),
		dial:        cfg.Dial,
		tls:         server.TLSConfig,
		credentials: cfg.Credentials,
		inURL:       account{username: server.Username, password: server.Password},
	}
	d.awaitsHandshake = new(atomic.Bool)
	d.latest.Store(&account{username: cfg.Username, password: cfg.Password})
	if cfg.TLS != nil && server.Network != "unix" {
		host, _, _ := net.SplitHostPort(server.Addr)
		d.tls = cfg.TLS.Clone()
		d.tls.ServerName = cmp.Or(d.tls.ServerName, host)
	}
	return d
}

// connect is go-redis's Dialer.
func (d *dialer) connect(_ context.Context, network, addr string) (net.Conn, error) {
	return orFailed(d.establish(network, addr)), nil
}

// login is go-redis's CredentialsProvider. It does not ask the user's, because
// go-redis calls it also after each dial that has failed.
func (d *dialer) login() (username, password string) {
	latest := d.latest.Load()
	return cmp.Or(d.inURL.username, latest.username), cmp.Or(d.inURL.password, latest.password)
}

func (d *dialer) establish(network, addr string) (net.Conn, error) {
	if d.lifetime.Err() != nil {
		return nil, errs.ErrClosed
	}
	raw, err := d.open(network, addr)
	if err != nil {
		d.awaitsHandshake.Store(false)
		return nil, err
	}
	d.sockets.Add(1)
	s := &socket{Conn: raw, closed: d.sockets.Done}
	s.cancelShut = context.AfterFunc(d.lifetime, func() { _ = s.closeConn() })

	conn, err := d.secure(s)
	if err == nil {
		err = d.refreshAccount()
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return conn, nil
}

func (d *dialer) open(network, addr string) (net.Conn, error) {
	if d.dial == nil {
		return (&net.Dialer{Timeout: quorum.Timeout}).DialContext(d.lifetime, network, addr)
	}
	call := userCall[net.Conn]{
		name:    "Config.Dial",
		timeout: quorum.Timeout,
		run: func(ctx context.Context) (net.Conn, error) {
			conn, err := d.dial(ctx, network, addr)
			if err != nil || conn == nil {
				return nil, cmp.Or(err, errors.New("got neither a connection nor an error from Config.Dial"))
			}
			return conn, nil
		},
		discard: func(late net.Conn) {
			if late != nil {
				_ = late.Close()
			}
		},
	}
	return call.runIn(d.lifetime, d.steps)
}

func (d *dialer) secure(conn net.Conn) (net.Conn, error) {
	if d.tls == nil {
		return conn, nil
	}
	call := userCall[net.Conn]{
		name:    "the TLS handshake",
		timeout: quorum.Timeout,
		run:     func(context.Context) (net.Conn, error) { return handshake(conn, d.tls) }, // closing conn ends it
	}
	d.awaitsHandshake.Store(true)
	secured, err := call.runIn(d.lifetime, d.steps)
	unanswered := IsTimeout(err) || d.lifetime.Err() != nil
	if !unanswered {
		d.awaitsHandshake.Store(false)
	}
	return secured, err
}

func (d *dialer) refreshAccount() error {
	if d.credentials == nil {
		return nil
	}
	call := userCall[account]{name: "Config.Credentials", timeout: quorum.Timeout, run: d.askForAccount}
	latest, err := call.runIn(d.lifetime, d.steps)
	if err != nil {
		return err
	}
	d.latest.Store(&latest)
	return nil
}

func (d *dialer) askForAccount(ctx context.Context) (account, error) {
	username, password, err := d.credentials(ctx)
	if err != nil {
		return account{}, script.CredentialsError(err.Error())
	}
	return account{username: username, password: password}, nil
}

// A socket is closed by go-redis or by the end of the group, whichever is first.
type socket struct {
	net.Conn
	closed     func()
	cancelShut func() bool // false if the end of the lifetime has shut it
}

func (s *socket) Close() error {
	if s.cancelShut() {
		return s.closeConn()
	}
	return nil
}

func (s *socket) closeConn() error {
	defer s.closed()
	return s.Conn.Close()
}
