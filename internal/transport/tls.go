package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// alertWait is how long to look for an alert that came before a reset. It has
// either arrived or been lost.
const alertWait = 100 * time.Millisecond

// A tlsConn names the cause when a server turns the client's certificate down.
//
// In TLS 1.3 the client's handshake is over before the server has checked it. The
// server then sends an alert and resets the connection. The reset may fail the
// first write, and some systems drop the unread alert as well.
type tlsConn struct {
	*tls.Conn
	raw       *watchedConn
	asked     bool // for a certificate
	presented bool
	admitted  atomic.Bool
}

// A watchedConn notes whether any byte has come.
type watchedConn struct {
	net.Conn
	heard atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(true)
	}
	return n, err
}

func handshake(conn net.Conn, cfg *tls.Config) (net.Conn, error) {
	c := &tlsConn{raw: &watchedConn{Conn: conn}}
	recording := cfg.Clone()
	recording.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := chooseCertificate(cfg, request)
		c.asked = true
		c.presented = certificate != nil && len(certificate.Certificate) > 0
		c.raw.heard.Store(false)
		return certificate, err
	}
	c.Conn = tls.Client(c.raw, recording)
	if err := c.Handshake(); err != nil {
		return nil, explainHangUp(c.explain(err))
	}
	if !c.asked || c.ConnectionState().Version < tls.VersionTLS13 {
		return c.Conn, nil
	}
	return c, nil
}

// explainHangUp names the step at which a server has closed the connection, as one without TLS may.
func explainHangUp(err error) error {
	if !errors.Is(err, io.EOF) && !isReset(err) {
		return err
	}
	// Only the text: go-redis would unwrap it.
	return fmt.Errorf("the server broke the TLS handshake off (%s)", err.Error())
}

// chooseCertificate chooses as crypto/tls would.
func chooseCertificate(cfg *tls.Config, request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if cfg.GetClientCertificate != nil {
		return cfg.GetClientCertificate(request)
	}
	for _, certificate := range cfg.Certificates {
		if request.SupportsCertificate(&certificate) == nil {
			return &certificate, nil
		}
	}
	return new(tls.Certificate), nil
}

func (c *tlsConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.admitted.Store(true)
	}
	if err != nil && !c.admitted.Load() {
		err = c.explain(err)
	}
	return n, err
}

func (c *tlsConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	broken := err != nil && !IsTimeout(err)
	if !broken || c.admitted.Load() {
		return n, err
	}
	_ = c.SetReadDeadline(time.Now().Add(alertWait))
	_, alert := c.Conn.Read(make([]byte, 1))
	if isAlert(alert) {
		err = alert
	}
	return n, c.explain(err)
}

// explain returns err, unless it is the server's answer to the certificate. A
// server that has accepted one goes on to send something, such as a session ticket.
func (c *tlsConn) explain(err error) error {
	resetInSilence := isReset(err) && !c.raw.heard.Load()
	rejected := isAlert(err) || resetInSilence
	if !c.asked || !rejected {
		return err
	}
	decision := "wants a client certificate, and none that suits it is set"
	if c.presented {
		decision = "has rejected the client certificate"
	}
	// script.Explain knows it by the prefix. go-redis would unwrap it, and lose that.
	return fmt.Errorf("tls: the server %s (%s)", decision, err.Error())
}

// isAlert reports whether err is a TLS alert from the server.
func isAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}

// isReset reports whether the other end has broken the connection off.
func isReset(err error) bool {
	const windowsReset = syscall.Errno(10054) // WSAECONNRESET
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, windowsReset)
}
