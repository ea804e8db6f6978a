package node_test

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/internal/transport"
	"github.com/quorate/quorate/node"
)

func TestG5SentinelURLFollowsAFailover(t *testing.T) {
	inParallel(t, map[string]func(*testing.T, *sentinelSet){
		"kill -9": func(t *testing.T, set *sentinelSet) { set.failOver(t) },
		// The old primary goes on serving, and the Sentinel cannot stop it.
		"planned": func(t *testing.T, set *sentinelSet) {
			site.Must(t, set.primary.Admin().Do(t.Context(), "ACL", "SETUSER", "default", "-slaveof", "-replicaof").Err())
			set.handOver(t)
		},
	}, func(t *testing.T, failOver func(*testing.T, *sentinelSet)) {
		set := startSentinelSet(t)
		sentinel := set.primary.NewAdmin(set.sentinel)
		closeLater(t, sentinel)
		setSentinelUser := []any{"ACL", "SETUSER", "watcher", "resetchannels", "on", ">" + secret}
		for _, rule := range strings.Fields(transport.SentinelACLRules) {
			setSentinelUser = append(setSentinelUser, rule)
		}
		site.Must(t, sentinel.Do(t.Context(), setSentinelUser...).Err())
		for _, server := range []*redisproc.Server{set.primary, set.replica} {
			site.Must(t, server.Admin().Do(t.Context(), "ACL", "SETUSER", "app", "on", ">other", "~*", "&*", "+@all").Err())
		}

		deadSeed := "127.0.0.1:" + reservePort(t)
		url := "redis+sentinel://watcher:" + secret + "@" + deadSeed + "/2?master_name=main&addr=" + set.sentinel
		cfg := node.Config{Addrs: []string{url}, Username: "app", Password: "other", Lease: shortLease}
		mustInit(t, cfg)
		var records logbook
		records.attach(&cfg)
		g := connect(t, cfg)
		site.Must(t, usable(site.Context(t), g, "before"))

		site.Equal(t, "the primary", status(t, g).Nodes[0].Primary, set.primary.Addr())

		before := len(records.matching(inQuarantine))
		failOver(t, set)
		site.Eventually(t, "the new primary enters quarantine", func() error { // which a poll of Status could miss
			return unless(len(records.matching(inQuarantine)) > before, "the log has only %q", records.all())
		})
		awaitService(t, g)
		site.Must(t, usable(site.Context(t), g, "afterwards"))
		site.Equal(t, "the new primary", status(t, g).Nodes[0].Primary, set.replica.Addr())
		clients := site.Value(set.replica.Admin().ClientList(t.Context()).Result())(t)
		if !strings.Contains(clients, "db=2") || !strings.Contains(clients, "user=app") {
			t.Errorf("the new primary has the clients\n%s", clients)
		}
		for _, denial := range site.Value(sentinel.ACLLog(t.Context(), 100).Result())(t) {
			t.Errorf("the Sentinel denied the %s %s", denial.Reason, denial.Object)
		}
	})
}

func TestG3WrongSentinelURLIsExplained(t *testing.T) {
	t.Parallel()
	set := startSentinelSet(t)
	for url, remedy := range map[string]string{
		"redis+sentinel://" + set.sentinel + "?master_name=other":                              "master_name",
		"redis+sentinel://" + set.primary.Addr() + "?master_name=main":                         "no Sentinel",
		"redis+sentinel://nobody:" + secret + "@" + set.sentinel + "?master_name=main":         "password",
		"redis+sentinel://" + set.sentinel + "?master_name=main&username=a&password=" + secret: "password",
		"redis+cluster://" + set.sentinel:                                                      "is a Sentinel",
	} {
		wantError(t, refusal(t, node.Config{Addrs: []string{url}}), node.ErrConfig, remedy)
	}
	if !strings.Contains(string(site.Value(os.ReadFile("../docs/operations.md"))(t)), transport.SentinelACLRules) {
		t.Errorf("the operations page should give %s", transport.SentinelACLRules)
	}
}

func TestSentinelURLWithTLSAndOnePasswordForAll(t *testing.T) {
	t.Parallel()
	ours := newCredentials(t)
	primaryPort := reservePort(t)
	redisproc.Start(t, "--requirepass", secret, "--tls-port", primaryPort, "--tls-auth-clients", "no",
		"--tls-cert-file", ours.certFile, "--tls-key-file", ours.keyFile, "--tls-ca-cert-file", ours.certFile)
	port := reservePort(t)
	startSentinel(t, fmt.Sprintf(`port 0
tls-port %[1]s
tls-replication yes
tls-auth-clients no
tls-cert-file %[2]q
tls-key-file %[3]q
tls-ca-cert-file %[2]q
requirepass %[4]q
sentinel monitor main 127.0.0.1 %[5]s 1
sentinel auth-pass main %[4]q
`, port, ours.certFile, ours.keyFile, secret, primaryPort))
	url := "rediss+sentinel://:" + secret + "@127.0.0.1:" + port + "?master_name=main"
	trusting := &tls.Config{RootCAs: ours.roots}

	cfg := node.Config{Addrs: []string{url}, Password: secret, TLS: trusting, WaitForQuorum: true}
	mustInit(t, cfg)
	site.Must(t, usable(site.Context(t), connect(t, cfg), "name"))
	unverified := node.Config{Addrs: []string{url + "&skip_verify=true"}, Password: secret}
	site.Must(t, usable(site.Context(t), connect(t, unverified), "other"))

	cfg.TLS = &tls.Config{RootCAs: newCredentials(t).roots}
	wantError(t, refusal(t, cfg), node.ErrConfig, "TLS")

	// Whoever gives the password once is told where the other one goes.
	onlyInURL := node.Config{Addrs: []string{url}, TLS: trusting}
	wantError(t, refusal(t, onlyInURL), node.ErrConfig, "&password=")
	withoutLogin := "rediss+sentinel://127.0.0.1:" + port + "?master_name=main"
	onlyInConfig := node.Config{Addrs: []string{withoutLogin}, Password: secret, TLS: trusting}
	wantError(t, refusal(t, onlyInConfig), node.ErrConfig, "USER:PASSWORD@")
}
