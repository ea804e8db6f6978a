package node_test

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// documentedRules are those of the ACL SETUSER line in the docs.
func documentedRules() []string {
	return strings.Fields("~{quorate}:* &{quorate}:* " + script.ACLRules)
}

func setUser(t *testing.T, s *site.Site, rules ...string) {
	t.Helper()
	command := []any{"ACL", "SETUSER", "app", "reset", "resetchannels", "on", ">" + secret}
	for _, rule := range rules {
		command = append(command, rule)
	}
	everywhere(t, s, command...)
}

func asUser(cfg *node.Config) {
	cfg.Username = "app"
	cfg.Password = secret
}

func userConfig(s *site.Site) node.Config {
	return node.Config{Addrs: s.Addrs(), Username: "app", Password: secret}
}

func TestDocsGiveTheTestedGrants(t *testing.T) {
	t.Parallel()
	rules := strings.Join(documentedRules(), " ") + "\n"
	page := site.Value(os.ReadFile("../docs/operations.md"))(t)
	if !strings.Contains(string(page), rules) {
		t.Errorf("the ACL SETUSER line should end in %s", rules)
	}
}

func TestDocumentedGrantsAllowEverything(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Lease: steadyLease, Real: true})
	setUser(t, s, documentedRules()...)
	g := joinInService(s, asUser).Group
	rival := joinInService(s, asUser).Group
	ctx := site.Context(t)

	work := startWork(t, g)
	s.Flush(0) // catch-up needs its grants too
	awaitService(t, g)
	for _, err := range rwlock.List(ctx, g) {
		site.Must(t, err)
	}
	for _, err := range latch.List(ctx, g) {
		site.Must(t, err)
	}
	work.finish(t, rival)

	m := rwlock.New(g, "lock")
	held := site.Value(m.RLock(ctx))(t)
	site.Must(t, held.TryUpgrade(ctx))
	site.Must(t, held.Downgrade(ctx))
	site.Value(m.Revoke(ctx))(t)
	<-held.Done()

	l := site.Value(latch.NewNamed(ctx, g, "named", []string{"a", "b"}))(t)
	site.Must(t, l.Arrive(ctx, "a"))
	missing := site.Value(l.Missing(ctx))(t)
	if !slices.Equal(missing, []string{"b"}) {
		t.Errorf("missing: %q", missing)
	}
	l = site.Value(l.Reset(ctx))(t)
	site.Must(t, l.Abort(ctx, "enough"))
	site.Must(t, l.Delete(ctx))

	// A denial that the library swallows would still fill the operator's ACL log.
	for i := range s.Addrs() {
		for _, denial := range site.Value(s.Admin(i).ACLLog(ctx, 100).Result())(t) {
			t.Errorf("node %d denied the %s %s", i, denial.Reason, denial.Object)
		}
	}
}

func TestG3NarrowerUserIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Nodes: 1, Real: true})
	for _, missing := range documentedRules() {
		if missing == "+select" || missing == "+ping" {
			continue // needed only for another database, and for an idle subscription
		}
		t.Run(missing, func(t *testing.T) {
			everywhere(t, s, "SCRIPT", "FLUSH")
			setUser(t, s, slices.DeleteFunc(documentedRules(), func(rule string) bool { return rule == missing })...)
			wantError(t, refusal(t, userConfig(s)), node.ErrConfig, strings.Replace(missing, "quorate", "NAMESPACE", 1))
		})
	}
}

func TestG3UserWithoutChannels(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	setUser(t, s, "+@all", "~*")
	wantError(t, refusal(t, userConfig(s)), node.ErrConfig, "channels &{")
}

func TestReleaseIsWholeAfterChannelsAreTakenAway(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	setUser(t, s, documentedRules()...)
	g := joinInService(s, asUser, proptest.WithLease(longLease)).Group
	rival := joinInService(s, proptest.WithLease(9*time.Second)).Group
	ctx := site.Context(t)
	held := site.Value(rwlock.New(g, "name").Lock(ctx))(t)
	successor := background(t, func() error { return cycle(ctx, rwlock.New(rival, "name")) })
	awaitWaiter(t, rwlock.New(g, "name"))

	everywhere(t, s, "ACL", "SETUSER", "app", "resetchannels")
	site.Must(t, held.Unlock(ctx))
	site.Must(t, successor())
}

func TestG3GrantTakenAwayFailsWaitingCallsAtOnce(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	setUser(t, s, documentedRules()...)
	g := joinInService(s, asUser).Group
	everywhere(t, s, "ACL", "SETUSER", "app", "-info")
	ctx := site.Context(t)
	wantError(t, site.ErrorOf(rwlock.New(g, "name").Lock(ctx)), node.ErrConfig, "+info")
	wantError(t, site.ErrorOf(latch.New(ctx, g, "name", 1)), node.ErrConfig, "+info")
	site.Must(t, ctx.Err())

	everywhere(t, s, "ACL", "SETUSER", "app", "+info")
	awaitService(t, g)
	site.Must(t, usable(ctx, g, "name"))
}

func TestG3Passwords(t *testing.T) {
	t.Parallel()
	const password = secret + "/@: %"
	addr := site.New(t, site.Options{Nodes: 1, Real: true, ServerArgs: []string{"--requirepass", password}}).Addrs()[0]
	inURL := func(password string) []string {
		return []string{"redis://" + url.UserPassword("", password).String() + "@" + addr}
	}
	var records logbook
	for name, cfg := range map[string]node.Config{
		"none":          {Addrs: []string{addr}},
		"wrong":         {Addrs: []string{addr}, Password: secret},
		"wrong in URL":  {Addrs: inURL(secret), Password: password},
		"no such user":  {Addrs: []string{addr}, Username: "nobody", Password: password},
		"caller's none": {Clients: []redis.UniversalClient{closeLater(t, redis.NewClient(&redis.Options{Addr: addr}))}},
	} {
		records.attach(&cfg)
		t.Run(name, func(t *testing.T) { wantError(t, refusal(t, cfg), node.ErrConfig, "password") })
	}
	for _, cfg := range []node.Config{{Addrs: []string{addr}, Password: password},
		{Addrs: inURL(password), Password: "overridden"}} {
		records.attach(&cfg)
		g := connect(t, cfg)
		site.Must(t, usable(site.Context(t), g, "name"))
		records.add(fmt.Sprintf("%+v", status(t, g)))
	}
	leaks := records.matching(secret)
	if len(leaks) > 0 {
		t.Errorf("the password shows in %q", leaks)
	}
}
