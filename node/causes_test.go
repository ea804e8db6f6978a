package node_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

func TestBadURLNamesItsCause(t *testing.T) {
	t.Parallel()
	for list, cause := range map[string]string{
		"redis+cluster://u:PW@a.invalid:1 b.invalid:2":                "a comma starts another node",
		"redis+sentinel://a.invalid:1 b.invalid:2?master_name=a":      "a comma starts another node",
		"redis+cluster://u:PW@a.invalid:1,b.invalid:2":                "has a comma",
		"redis+cluster://a.invalid?addr=b.invalid:1,c.invalid:2":      "has a comma",
		"redis+cluster://a.invalid redis+cluster://b.invalid":         "has 2 entries",
		"redis+cluster://a.invalid?addr=b.invalid:1&adr=PW":           "2 of 2",
		"redis+cluster://a.invalid?password=PW":                       "before the host",
		"redis+cluster://a.invalid?dial_timeout=PW":                   "bad value for dial_timeout",
		"redis+cluster://a.invalid?addr=PW":                           "bad value for addr",
		"redis+cluster://a.invalid/1":                                 "has no databases",
		"redis+cluster://a.invalid:70000":                             "not host:port",
		"redis+cluster://u:1/PW@a.invalid":                            "percent-encode",
		"redis+sentinel://:PW@a.invalid":                              "has no master_name",
		"redis+sentinel://a.invalid/PW?master_name=a":                 "database",
		"redis+sentinel://a.invalid?master_name=a?password=PW":        "second ?",
		"redis+sentinel://a.invalid?master_name=a&password=x&PW=rest": "3 of 3",
		"redis://a.invalid?dial_timeout=PW":                           "bad value for dial_timeout",
	} {
		t.Run(list, func(t *testing.T) {
			addrs := strings.Fields(strings.ReplaceAll(list, "PW", secret))
			_, err := dialed(site.Context(t), node.Config{Addrs: addrs, Shards: 3})
			wantError(t, err, node.ErrConfig, cause)
			if strings.Contains(err.Error(), secret) {
				t.Errorf("the password is in %q", err)
			}
		})
	}
}

func TestServerWithoutTLSIsKnownByTheHandshake(t *testing.T) {
	t.Parallel()
	servers := map[string]func(net.Conn){
		"is silent": func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) },
		"hangs up":  func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1<<16)) },
	}
	urls := []string{"rediss://a.invalid", "rediss+cluster://a.invalid", "rediss+sentinel://a.invalid?master_name=a"}
	for name, serve := range servers {
		dial := func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() {
				defer server.Close()
				serve(server)
			}()
			return client, nil
		}
		for _, url := range urls {
			t.Run(url+" "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					err := refusal(t, node.Config{Addrs: []string{url}, Dial: dial})
					wantError(t, err, node.ErrNoQuorum, "TLS handshake")
				})
			})
		}
	}
}

func TestDownSlotNamesItsPrimary(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t, "--cluster-enabled", "yes")
	site.Must(t, server.Admin().ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	site.Eventually(t, "the Cluster is up", func() error { return server.Admin().Del(t.Context(), "any").Err() })
	deadSeed := "127.0.0.1:" + reservePort(t)
	g := connect(t, node.Config{Addrs: []string{"redis+cluster://" + deadSeed + "?addr=" + server.Addr()}})

	server.Kill()
	down := awaitNode(t, g, 0, func(n node.NodeStatus) bool { return !n.Reachable })
	site.Equal(t, "the primary", down.Primary, server.Addr())
	site.WantErrorText(t, down.Err, "primary "+server.Addr())
}
