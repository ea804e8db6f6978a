//go:build unix

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	h := newHost(t, 3)
	a := h.addrs
	for _, format := range []string{" %s, %s ,%s,", "%s %s\n%s\n", "REDIS://%s,Valkey://%s/0,,%s"} {
		list := fmt.Sprintf(format, a[0], a[1], a[2])
		h.with("QUORATE_ADDRS="+list).run(0, "lock", "a", "true")
		h.with("QUORATE_ADDRS="+a[0]).run(0, "--addrs", list, "lock", "a", "true")
	}
	h.run(78, "ls", "--addrs", a[0])
	h.run(78, "ls", "--addrs", " , ").stderr.has("QUORATE_ADDRS")
	h.run(78, "ls", "--lease", "1h").stderr.has("--lease")
	h.with("QUORATE_LEASE=soon").run(78, "ls").stderr.has("QUORATE_LEASE")
}

func TestPasswordsAreReadButNeverShown_G3(t *testing.T) {
	t.Parallel()
	users := []string{"--requirepass", "open, sesame", "--user", "deploy", "on", ">sesame2", "~*", "&*", "+@all"}
	h := newHostAt(t, startUndeclared(t, 1, users...)...)
	h.write("unix", "open, sesame\n", 0o600)
	h.write("dos", "sesame2\r\n", 0o600)
	h.write("empty", "\n", 0o600)
	h.run(0, "init", "--password-file", "unix")
	h.with("QUORATE_PASSWORD_FILE=unix").run(0, "lock", "a", "true")
	h.run(0, "lock", "--username", "deploy", "--password-file", "dos", "a", "true")
	h.run(78, "status")
	for _, file := range []string{"dos", "empty", "absent"} {
		h.run(78, "status", "--wait-safe", "--password-file", file).stderr.lacks("sesame")
	}
	for _, misplaced := range []string{"redis://:sesame@b", "deploy:sesame@b", "-addrs=redis://:sesame@b"} {
		h.run(64, "status", misplaced).stderr.lacks("sesame")
		h.run(64, misplaced).stderr.lacks("sesame")
	}
	inURL := h.with("QUORATE_ADDRS=redis://:open%2C%20sesame@" + h.addrs[0])
	inURL.run(0, "status").stdout.lacks("sesame")
	inURL.run(0, "status", "--help").stdout.lacks("sesame")
	h.run(78, "status", "--addrs", "redis://:open, sesame@"+h.addrs[0]).stderr.lacks("open", "sesame")
}

func TestOtherLibrariesConnectionStringsAreRefusedUnseen_G3(t *testing.T) {
	t.Parallel()
	h := newHostAt(t, startUndeclared(t, 1)...)
	addr := h.addrs[0]
	// Each piece has a port that is none, or no host, so that none could be dialled.
	for list, position := range map[string]string{
		addr + ",password=sesame:x,ssl=True:x": "--addrs[1]",
		addr + " deploy:sesame@" + addr:        "--addrs[1]",
		`"` + addr + `;password=sesame"`:       "--addrs[0]",
		"redis://:open,sesame@" + addr:         "--addrs[0]",
	} {
		p := h.run(78, "ls", "--addrs", list)
		p.stderr.has(position)
		p.stderr.lacks("sesame")
	}
	h.run(64, "status", "--addrs", addr+",", "Password=sesame,ssl=True").stderr.lacks("sesame")
}

func TestTLSFiles(t *testing.T) {
	t.Parallel()
	h := newHostAt(t)
	h.writeCertificate()
	port, err := redisproc.ReservePort()
	site.Must(t, err)
	t.Cleanup(port.Release)
	cert := filepath.Join(h.dir, "cert.pem")
	key := filepath.Join(h.dir, "key.pem")
	redisproc.Start(t, "--tls-port", strconv.Itoa(port.Number),
		"--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert)
	h = h.with(fmt.Sprintf("QUORATE_ADDRS=127.0.0.1:%d", port.Number))

	h.run(0, "init", "--tls-ca", cert, "--tls-cert", cert, "--tls-key", key)
	h.run(78, "ls", "--tls-ca", cert).stderr.has("client certificate")
	h.with("QUORATE_TLS_CA="+cert).run(0, "lock", "--tls-cert", cert, "--tls-key", key, "a", "true")
	h.run(78, "ls", "--tls")
	h.run(78, "ls", "--tls-ca", key).stderr.has("no PEM certificate")
	h.run(78, "ls", "--tls-cert", cert).stderr.has("--tls-key")
	h.run(78, "ls", "--tls-ca", cert, "--tls-cert", cert, "--tls-key", key, "--tls-server-name", "other")
}

// writeCertificate writes one that serves as authority, server and client.
func (h *host) writeCertificate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	site.Must(h.t, err)
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		Subject:               pkix.Name{CommonName: "test"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	site.Must(h.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	site.Must(h.t, err)
	h.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})), 0o600)
	h.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), 0o600)
}

func TestServerWithoutAReplicationIdNeedsTheFlag(t *testing.T) {
	t.Parallel()
	h := newHost(t, 1).with("QUORATE_ADDRS=" + redisproc.Start(t, "--rename-command", "INFO", "").Addr())
	h.run(78, "ls").stderr.has("--assume-no-rollback")
	h.run(0, "init", "--assume-no-rollback")
	h.with("QUORATE_ASSUME_NO_ROLLBACK= True\n").run(0, "lock", "a", "true")
	h.with("QUORATE_ASSUME_NO_ROLLBACK=Yes").with("QUORATE_TLS=no").run(0, "ls")
	h.with("QUORATE_ASSUME_NO_ROLLBACK=ON").with("QUORATE_TLS=Off").run(0, "ls")
	h.with("QUORATE_ASSUME_NO_ROLLBACK=maybe").run(78, "ls").stderr.has("true or false")
}
