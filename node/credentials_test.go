package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func ExampleConfig_credentials() {
	server, err := redisproc.Launch("--requirepass", "sesame") // stands in for yours
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	secrets, _ := os.MkdirTemp("", "secrets")
	defer os.RemoveAll(secrets)
	file := filepath.Join(secrets, "redis")
	_ = os.WriteFile(file, []byte("sesame\n"), 0o600)

	g, err := node.Connect(context.Background(), node.Config{
		Addrs: []string{server.Addr()},
		// The file is read for each connection, so the password may be rotated.
		Credentials: func(context.Context) (username, password string, err error) {
			content, err := os.ReadFile(file)
			return "default", strings.TrimSpace(string(content)), err
		},
	})
	fmt.Println(err)
	if err == nil {
		_ = g.Close()
	}
	// Output: <nil>
}

func TestCredentialsAreAskedForEachConnection(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	var password atomic.Pointer[string]
	rotate := func(next string) {
		password.Store(&next)
		site.Must(t, server.Admin().Do(t.Context(), "ACL", "SETUSER", "app", "on", "resetpass", ">"+next, "~*", "&*",
			"+@all").Err())
		site.Must(t, server.Admin().Do(t.Context(), "CLIENT", "KILL", "USER", "app").Err())
	}
	var failing atomic.Bool
	cfg := node.Config{Addrs: []string{server.Addr()}, Credentials: func(context.Context) (string, string, error) {
		if failing.Load() {
			return "", "", errors.New("the vault is sealed")
		}
		return "app", *password.Load(), nil
	}}
	rotate(secret)
	mustInit(t, cfg)
	g := connect(t, cfg)
	work := startWork(t, g)

	failing.Store(true)
	rotate(secret + "2")
	awaitNode(t, g, 0, func(n node.NodeStatus) bool { return strings.Contains(fmt.Sprint(n.Err), "the vault is sealed") })
	wantError(t, refusal(t, cfg), node.ErrNoQuorum, "Config.Credentials", "the vault is sealed")

	failing.Store(false)
	awaitService(t, g)
	work.finish(t, connect(t, cfg))
}

func TestCredentialsThatMisbehave(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t, "--requirepass", secret)
	giving := func(password func() string) node.Config {
		return node.Config{Addrs: []string{server.Addr()},
			Credentials: func(context.Context) (string, string, error) { return "", password(), nil }}
	}
	stalling := giving(func() string { <-t.Context().Done(); return "" })
	wantError(t, site.ErrorOf(node.Connect(site.Context(t), stalling)), node.ErrNoQuorum, "1.5s")
	wantError(t, refusal(t, giving(func() string { panic("a bug") })), node.ErrNoQuorum, "Config.Credentials", "a bug")

	wrong := giving(func() string { return secret + "2" })
	wantError(t, refusal(t, wrong), node.ErrConfig, "WRONGPASS")
	wrong.Addrs = []string{"redis://:" + secret + "@" + server.Addr()} // a URL's own password comes first
	connect(t, wrong)
	wrong.Password = secret
	wantError(t, refusal(t, wrong), node.ErrConfig, "Credentials", "Password")
}

// A token service's error may have the words by which a Redis server refuses for good.
func TestG9ErrorOfCredentialsIsAnOutageWhateverItSays(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	for _, text := range []string{"reason = IAM_PERMISSION_DENIED domain = iam", "az: unknown command", "x509: expired"} {
		var asked atomic.Int32
		failingAtFirst := func(context.Context) (string, string, error) {
			if asked.Add(1) <= 4 {
				return "", "", errors.New(text)
			}
			return "", "", nil
		}
		connect(t, node.Config{Addrs: []string{server.Addr()}, Credentials: failingAtFirst, WaitForQuorum: true})
	}
}

// Hosted servers close a connection when its token expires. An empty token, as from a
// file that is being replaced, makes one that is not logged in.
func TestTokensThatExpire(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t, "--requirepass", secret)
	admin := func(args ...any) { site.Must(t, server.Admin().Do(t.Context(), args...).Err()) }
	var token atomic.Pointer[string]
	expire := func(next string) {
		admin("ACL", "SETUSER", "app", "on", "resetpass", ">"+next, "~*", "&*", "+@all")
		token.Store(&next)
		admin("CLIENT", "KILL", "USER", "app")
	}
	awaitSubscription := func() {
		site.Eventually(t, "the group subscribes", func() bool {
			return len(site.Value(server.Admin().PubSubChannels(t.Context(), "*").Result())(t)) > 0
		})
	}
	cfg := node.Config{Addrs: []string{server.Addr()}, Credentials: func(context.Context) (string, string, error) {
		return "app", *token.Load(), nil
	}}
	expire("first")
	mustInit(t, cfg)
	g := connect(t, cfg)
	work := startWork(t, g)

	expire("second")
	awaitSubscription()
	site.Must(t, usable(site.Context(t), g, "after the first expiry"))

	token.Store(new(""))
	admin("CLIENT", "KILL", "USER", "app")
	awaitNode(t, g, 0, func(n node.NodeStatus) bool { return strings.Contains(fmt.Sprint(n.Err), "wants a password") })
	expire("third")
	awaitSubscription()
	awaitService(t, g)
	work.finish(t, connect(t, cfg))
}

// An expiringConn stands for a proxy that keeps a connection open when its token has
// expired, and refuses its scripts.
type expiringConn struct {
	net.Conn
	expired func() bool
}

func (c expiringConn) Write(request []byte) (int, error) {
	if !c.expired() || !bytes.Contains(request, []byte("evalsha")) {
		return c.Conn.Write(request)
	}
	_, err := c.Conn.Write([]byte(`EVAL "return {err='NOAUTH Authentication required.'}" 0` + "\r\n"))
	return len(request), err
}

func TestConnectionThatIsLoggedOutIsReplaced(t *testing.T) {
	t.Parallel()
	var expiries atomic.Int32
	cfg := node.Config{Addrs: []string{redisproc.Start(t).Addr()}}
	cfg.Dial = func(ctx context.Context, network, addr string) (net.Conn, error) {
		before := expiries.Load()
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return expiringConn{Conn: conn, expired: func() bool { return expiries.Load() > before }}, err
	}
	mustInit(t, cfg)
	g := connect(t, cfg)
	expiries.Add(1)
	site.Must(t, cycle(site.Context(t), rwlock.New(g, "name")))
}
