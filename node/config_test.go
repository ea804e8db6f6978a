package node_test

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

func TestBadConfigurationNamesTheField(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Nodes: 1, Real: true})
	addrs := s.Addrs()
	ring := closeLater(t, redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": addrs[0]}}))
	misaddressed := closeLater(t, redis.NewClient(&redis.Options{
		Addr: addrs[0] + ",password=" + secret, Dialer: s.NewClient().Dial,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		// or it looks the address up
	}))
	for name, test := range map[string]struct {
		cfg   node.Config
		words []string
	}{
		"no nodes":    {cfg: node.Config{}, words: []string{"Addrs", "Clients"}},
		"only blanks": {cfg: node.Config{Addrs: []string{"", " "}}, words: []string{"Addrs"}},
		"both lists": {
			cfg: node.Config{Addrs: addrs, Clients: []redis.UniversalClient{s.Admin(0)}}, words: []string{"Addrs", "Clients"},
		},
		"bad scheme": {
			cfg: node.Config{Addrs: []string{addrs[0], "http://" + addrs[0]}}, words: []string{"Addrs[1]", "redis://"},
		},
		"bad port":      {cfg: node.Config{Addrs: []string{"127.0.0.1:port"}}, words: []string{"Addrs[0]"}},
		"port too high": {cfg: node.Config{Addrs: []string{"127.0.0.1:70000"}}, words: []string{"Addrs[0]"}},
		"bad database": {
			cfg: node.Config{Addrs: []string{"redis://:" + secret + "@" + addrs[0] + "/one"}}, words: []string{"Addrs[0]"},
		},
		"slash in secret": {
			cfg: node.Config{Addrs: []string{"redis://:" + secret + "/x@" + addrs[0]}}, words: []string{"Addrs[0]"},
		},
		"list in an entry": {cfg: node.Config{Addrs: []string{addrs[0] + "," + addrs[0]}}, words: []string{"Addrs[0]"}},
		"ring":             {cfg: node.Config{Clients: []redis.UniversalClient{ring}}, words: []string{"Clients[0]", "Ring"}},
		"password unused": {
			cfg:   node.Config{Clients: []redis.UniversalClient{s.Admin(0)}, Password: secret},
			words: []string{"Password", "Clients"},
		},
		"password in Addr": {
			cfg: node.Config{Clients: []redis.UniversalClient{misaddressed}}, words: []string{"Clients[0]", "host:port"},
		},
		"nil client": {cfg: node.Config{Clients: []redis.UniversalClient{nil}}, words: []string{"Clients[0]"}},
		"nil pointer": {
			cfg: node.Config{Clients: []redis.UniversalClient{(*redis.Client)(nil)}}, words: []string{"Clients[0]"},
		},
		"lease too short": {cfg: node.Config{Addrs: addrs, Lease: 30}, words: []string{"Lease", "100ms"}},
		"negative lease":  {cfg: node.Config{Addrs: addrs, Lease: -time.Second}, words: []string{"Lease"}},
		"lease too long":  {cfg: node.Config{Addrs: addrs, Lease: 25 * time.Hour}, words: []string{"Lease", "24h"}},
	} {
		t.Run(name, func(t *testing.T) {
			if test.cfg.Clients == nil {
				test.cfg.Dial = s.NewClient().Dial // so that a misread address goes nowhere
			}
			wantError(t, refusal(t, test.cfg), node.ErrConfig, test.words...)
		})
	}
	keys := site.Value(s.Admin(0).DBSize(t.Context()).Result())(t)
	if keys != 0 {
		t.Errorf("refused configurations left %d keys", keys)
	}
}

func TestBadArgumentsNameTheFault(t *testing.T) {
	site.Run(t, site.Options{Nodes: 1, Lease: shortLease}, func(t *testing.T, s *site.Site) {
		g := joinInService(s).Group
		ctx := site.Context(t)
		oversized := strings.Repeat("x", 1025)
		for what, test := range map[string]struct {
			err  error
			word string
		}{
			"empty lock name":      {err: site.ErrorOf(rwlock.New(g, "").Lock(ctx)), word: "name"},
			"oversized lock name":  {err: site.ErrorOf(rwlock.New(g, oversized).TryRLock(ctx)), word: "name"},
			"empty latch name":     {err: site.ErrorOf(latch.New(ctx, g, "", 1)), word: "name"},
			"oversized latch name": {err: site.ErrorOf(latch.Attach(ctx, g, oversized)), word: "name"},
			"negative count":       {err: site.ErrorOf(latch.New(ctx, g, "n", -1)), word: "count"},
			"overlong write lease": {
				err: site.ErrorOf(rwlock.New(g, "n", rwlock.WithWriteLease(2*shortLease)).Lock(ctx)), word: "Lease",
			},
		} {
			if test.err == nil || !strings.Contains(test.err.Error(), test.word) {
				t.Errorf("%s: got %v, want an error about the %s", what, test.err, test.word)
			}
		}
	})
}

func TestG6OneServerListedTwice(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Lease: shortLease, Real: true})
	a := s.Addrs()
	alias := func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.Replace(addr, "alias.invalid:6379", a[0], 1))
	}
	for name, cfg := range map[string]node.Config{
		"same text":        {Addrs: []string{a[0], a[1], a[0]}},
		"another name":     {Addrs: []string{a[0], a[1], "alias.invalid:6379"}, Dial: alias},
		"another database": {Addrs: []string{a[0], a[1], "redis://" + a[0] + "/1"}},
		"same client":      {Clients: []redis.UniversalClient{s.Admin(0), s.Admin(1), s.Admin(0)}},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, refusal(t, cfg), node.ErrConfig) })
	}
	g := joinInService(s).Group
	site.Must(t, usable(site.Context(t), g, "after the mistakes"))
}

func TestG6ListOfAnotherSize(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Nodes: 5, Real: true})
	a := s.Addrs()
	g := connect(t, node.Config{Addrs: a[:3]})
	awaitService(t, g)
	work := startWork(t, g)
	for _, addrs := range [][]string{a[:1], a[:2], a, a[2:4]} {
		wantError(t, refusal(t, node.Config{Addrs: addrs}), node.ErrConfig, "3", strconv.Itoa(len(addrs)))
	}
	work.finish(t, connect(t, node.Config{Addrs: a[:3]}))
}

func TestG6OrderDoesNotMatter(t *testing.T) {
	site.Run(t, site.Options{Lease: shortLease}, func(t *testing.T, s *site.Site) {
		g := joinInService(s).Group
		reversed := joinInService(s, func(cfg *node.Config) { slices.Reverse(cfg.Addrs) }).Group
		startWork(t, g).finish(t, reversed)
	})
}

func TestG6LeaseIsFixedAtFirstStart(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		first := joinInService(s, proptest.WithLease(time.Minute)).Group
		site.Must(t, first.Close())

		for asked, want := range map[time.Duration]time.Duration{0: time.Minute, time.Second: time.Second,
			time.Minute: time.Minute} {
			got := s.Join(proptest.WithLease(asked)).Group.Lease()
			if got != want {
				t.Errorf("a group that asks for a lease of %v gets %v, want %v", asked, got, want)
			}
		}
		wantError(t, refusal(t, configOf(s, proptest.WithLease(time.Hour))), node.ErrConfig, "Lease", "1m0s")
		got := s.Join(inNamespace("other")).Group.Lease()
		if got != 30*time.Second {
			t.Errorf("the default lease is %v, want 30s", got)
		}
	})
}
