package node_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

// credentials is a self-signed certificate for 127.0.0.1, good for a server, a
// client, and as the authority of both.
type credentials struct {
	certFile, keyFile string
	pair              []tls.Certificate
	roots             *x509.CertPool
}

func newCredentials(t *testing.T) credentials {
	t.Helper()
	key := site.Value(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: rand.Text()},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		site.Must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	c := credentials{
		certFile: write("CERTIFICATE", site.Value(x509.CreateCertificate(rand.Reader, template, template, key.Public(),
			key))(t)),
		keyFile: write("PRIVATE KEY", site.Value(x509.MarshalPKCS8PrivateKey(key))(t)),
		roots:   x509.NewCertPool(),
	}
	c.pair = append(c.pair, site.Value(tls.LoadX509KeyPair(c.certFile, c.keyFile))(t))
	c.roots.AddCert(c.pair[0].Leaf)
	return c
}

// startTLS returns the addresses of three servers' TLS ports.
func (c credentials) startTLS(t *testing.T, authenticateClients string) (addrs []string) {
	t.Helper()
	for range 3 {
		port := reservePort(t)
		redisproc.Start(t, "--tls-port", port, "--tls-cert-file", c.certFile, "--tls-key-file", c.keyFile,
			"--tls-ca-cert-file", c.certFile, "--tls-auth-clients", authenticateClients)
		addrs = append(addrs, "127.0.0.1:"+port)
	}
	return addrs
}

func withScheme(scheme string, addrs []string) (urls []string) {
	for _, addr := range addrs {
		urls = append(urls, scheme+"://"+addr)
	}
	return urls
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ours := newCredentials(t)
	addrs := ours.startTLS(t, "no")
	trusting := &tls.Config{RootCAs: ours.roots}

	mustInit(t, node.Config{Addrs: addrs, TLS: trusting})
	g := connect(t, node.Config{Addrs: addrs, TLS: trusting})
	startWork(t, g).finish(t, connect(t, node.Config{Addrs: withScheme("rediss", addrs), TLS: trusting,
		Dial: new(net.Dialer).DialContext}))
	if trusting.ServerName != "" {
		t.Error("the caller's tls.Config was changed")
	}
	site.Value(x509.SystemCertPool())(t) // on a busy machine, loading it during a handshake passes for silence
	for name, cfg := range map[string]node.Config{
		"system roots": {Addrs: withScheme("rediss", addrs)},
		"other roots":  {Addrs: addrs, TLS: &tls.Config{RootCAs: newCredentials(t).roots}},
		"other name":   {Addrs: addrs, TLS: &tls.Config{RootCAs: ours.roots, ServerName: "other.invalid"}},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, refusal(t, cfg), node.ErrConfig, "TLS") })
	}
	wantError(t, refusal(t, node.Config{Addrs: addrs}), node.ErrNoQuorum)
}

func TestTLSClientCertificates(t *testing.T) {
	t.Parallel()
	ours := newCredentials(t)
	cfg := node.Config{Addrs: ours.startTLS(t, "yes"), TLS: &tls.Config{RootCAs: ours.roots, Certificates: ours.pair}}
	mustInit(t, cfg)
	startWork(t, connect(t, cfg)).finish(t, connect(t, cfg))

	cfg.TLS = &tls.Config{RootCAs: ours.roots}
	wantError(t, refusal(t, cfg), node.ErrConfig, "certificate")
}

// A racedConn is one on which the server's reset wins the race with its alert:
// what follows the two flights of a client's handshake fails.
type racedConn struct {
	net.Conn
	alertLost bool
	writes    atomic.Int32
}

const handshakeFlights = 2

func (c *racedConn) Write(p []byte) (int, error) {
	if c.writes.Add(1) > handshakeFlights {
		return 0, &net.OpError{Op: "write", Net: "tcp", Err: syscall.ECONNRESET}
	}
	return c.Conn.Write(p)
}

func (c *racedConn) Read(p []byte) (int, error) {
	if c.alertLost && c.writes.Load() >= handshakeFlights {
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}
	}
	return c.Conn.Read(p)
}

func dialRaced(alertLost bool) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &racedConn{Conn: conn, alertLost: alertLost}, err
	}
}

func TestTLSRefusalIsNamedHoweverTheResetRaces(t *testing.T) {
	t.Parallel()
	ours := newCredentials(t)
	foreign := newCredentials(t)
	addrs := ours.startTLS(t, "yes")
	presentForeign := func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign.pair[0], nil }
	for words, settings := range map[string]*tls.Config{
		"wants a client certificate":      {RootCAs: ours.roots, ServerName: "127.0.0.1"},
		"rejected the client certificate": {RootCAs: ours.roots, ServerName: "127.0.0.1", GetClientCertificate: presentForeign},
	} {
		older := settings.Clone()
		older.MaxVersion = tls.VersionTLS12
		for name, cfg := range map[string]node.Config{
			"as it comes":         {Addrs: addrs, TLS: settings},
			"reset first":         {Addrs: addrs, TLS: settings, Dial: dialRaced(false)},
			"alert lost":          {Addrs: addrs, TLS: settings, Dial: dialRaced(true)},
			"TLS 1.2":             {Addrs: addrs, TLS: older},
			"TLS 1.2, alert lost": {Addrs: addrs, TLS: older, Dial: dialRaced(true)},
		} {
			t.Run(words+", "+name, func(t *testing.T) { wantError(t, refusal(t, cfg), node.ErrConfig, words) })
		}
		t.Run(words+", the caller's client", func(t *testing.T) {
			client := closeLater(t, redis.NewClient(&redis.Options{
				Addr: addrs[0], TLSConfig: settings,
				Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
					conn, err := dialRaced(false)(ctx, network, addr)
					return tls.Client(conn, settings), err
				},
			}))
			wantError(t, refusal(t, node.Config{Clients: []redis.UniversalClient{client}}), node.ErrConfig, "certificate")
		})
	}
}
