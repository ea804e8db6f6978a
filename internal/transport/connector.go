package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// A connector reaches any server of a Cluster or a Sentinel set, with the settings of its URL.
type connector struct {
	cfg   Config
	inURL *redis.Options // its Addr is the URL's host
	steps callGuard      // of all its dialers

	awaitsHandshake *atomic.Bool // likewise
}

func newConnector(cfg Config, inURL *redis.Options) connector {
	return connector{cfg: cfg, inURL: inURL, steps: newCallGuard(), awaitsHandshake: new(atomic.Bool)}
}

// A server is an ownedConn that may end before its group does.
type server struct {
	*ownedConn
	cancel context.CancelFunc
}

func (s *server) close() {
	s.cancel()
	s.Close()
}

// connect returns a server that must be closed. The end of lifetime ends all calls on it.
func (c connector) connect(lifetime context.Context, addr string) *server {
	options := *c.inURL
	options.Addr = addr
	cfg := c.cfg
	cfg.TLS = c.tlsFor(addr)

	lifetime, cancel := context.WithCancel(lifetime)
	conn := newOwnedConn(lifetime, cfg, &options)
	conn.dialer.steps = c.steps
	conn.dialer.awaitsHandshake = c.awaitsHandshake
	return &server{ownedConn: conn, cancel: cancel}
}

// tlsFor returns nil without TLS. Hosted services announce their servers by IP address, and
// give them the certificate of the name in the URL. Any other server is verified by its own host.
func (c connector) tlsFor(addr string) *tls.Config {
	config := cmp.Or(c.cfg.TLS, c.inURL.TLSConfig).Clone()
	if config == nil {
		return nil
	}
	setByUser := c.cfg.TLS != nil && c.cfg.TLS.ServerName != ""
	if setByUser {
		return config
	}
	host := hostOf(addr)
	urlHost := hostOf(c.inURL.Addr)
	// This is how go-redis reports tls_verify_node_host.
	wantsOwnHost := c.inURL.TLSConfig != nil && c.inURL.TLSConfig.ServerName == ""
	onlyURLHasName := isIP(host) && !isIP(urlHost)
	config.ServerName = host
	if onlyURLHasName && !wantsOwnHost {
		config.ServerName = urlHost
	}
	return config
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

func isIP(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}
