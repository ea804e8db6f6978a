package node_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

// dialed connects to the addresses without touching the network. It returns
// where the group tried to go, and the error.
func dialed(ctx context.Context, cfg node.Config) ([]string, error) {
	var targets journal[string]
	cfg.Dial = func(_ context.Context, network, addr string) (net.Conn, error) {
		targets.add(network + " " + addr)
		return nil, fmt.Errorf("dial %s %s: refused", network, addr)
	}
	g, err := node.Connect(ctx, cfg)
	if err == nil {
		err = g.Close()
	}
	return slices.Compact(targets.all()), err
}

var typedAddresses = map[string]string{
	"cache.invalid:7000":                  "tcp cache.invalid:7000",
	"  cache.invalid:7000 \r\n":           "tcp cache.invalid:7000",
	"cache.invalid":                       "tcp cache.invalid:6379",
	"redis_1.invalid":                     "tcp redis_1.invalid:6379",
	"Cache-1.INVALID.:7000":               "tcp Cache-1.INVALID.:7000",
	"_redis._tcp.1.invalid":               "tcp _redis._tcp.1.invalid:6379",
	"cache.invalid:7000/2":                "tcp cache.invalid:7000",
	"fe80::1%eth0":                        "tcp [fe80::1%eth0]:6379",
	"[fe80::1%eth0.5]:7000":               "tcp [fe80::1%eth0.5]:7000",
	"[fe80::1%25eth0]:7000":               "tcp [fe80::1%eth0]:7000",
	"redis://[fe80::1%25eth0]":            "tcp [fe80::1%eth0]:6379",
	"/nonexistent/redis@a b/redis.sock":   "unix /nonexistent/redis@a b/redis.sock",
	"unix:///nonexistent/a%3Db.sock":      "unix /nonexistent/a=b.sock",
	"192.0.2.1":                           "tcp 192.0.2.1:6379",
	"[2001:db8::1]:7000":                  "tcp [2001:db8::1]:7000",
	"[2001:db8::1]":                       "tcp [2001:db8::1]:6379",
	"2001:db8::1":                         "tcp [2001:db8::1]:6379",
	"redis://cache.invalid":               "tcp cache.invalid:6379",
	"redis://cache.invalid/":              "tcp cache.invalid:6379",
	"redis://[2001:db8::1]":               "tcp [2001:db8::1]:6379",
	"REDIS://cache.invalid:7000/2":        "tcp cache.invalid:7000",
	"Rediss://cache.invalid":              "tcp cache.invalid:6379",
	"valkey://cache.invalid:7000":         "tcp cache.invalid:7000",
	"valkeys://cache.invalid:7000":        "tcp cache.invalid:7000",
	"redis://app:p%2Fw@cache.invalid:700": "tcp cache.invalid:700",
	"/nonexistent/Redis.sock":             "unix /nonexistent/Redis.sock",
	"UNIX:///nonexistent/Redis.sock?db=3": "unix /nonexistent/Redis.sock",

	"redis+cluster://cache.invalid":                     "tcp cache.invalid:6379",
	"Rediss+Cluster://app:p%2Cw@cache.invalid:7000/0":   "tcp cache.invalid:7000",
	"valkey+cluster://[2001:db8::1]:7000/":              "tcp [2001:db8::1]:7000",
	"redis+sentinel://cache.invalid?master_name=a":      "tcp cache.invalid:26379",
	"REDISS+SENTINEL://cache.invalid:1/2?master_name=a": "tcp cache.invalid:1",
}

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	for typed, want := range typedAddresses {
		got, err := dialed(site.Context(t), node.Config{Addrs: []string{"", typed, " "}})
		if !slices.Equal(got, []string{want}) || !errors.Is(err, node.ErrNoQuorum) {
			t.Errorf("%q dials %q, want %q; error: %v", typed, got, want, err)
		}
	}
}

func TestG3WhatCannotBeAHostIsRefusedByItsPosition(t *testing.T) {
	t.Parallel()
	for list, position := range map[string]int{
		"cache.invalid:6380,password=PW=,ssl=True":   1,
		"cache.invalid,,Password = PW":               2,
		"cache.invalid;password=PW":                  0,
		"host=cache.invalid;pwd=PW":                  0,
		"cache.invalid&PW":                           0,
		"cache.invalid#PW":                           0,
		"cache.invalid:7000:PW":                      0,
		"cache.invalid -a PW":                        0,
		`"cache.invalid","PW"`:                       0,
		"cache.invalid,'PW'":                         1,
		"cache.invalid,(PW)":                         1,
		"cache.invalid,PW!":                          1,
		"cache.invalid,PW+x==":                       1,
		"cache.invalid,PW..x":                        1,
		"cache.invalid,-PW":                          1,
		"cache.invalid,PWé":                          1,
		"cache.invalid,PW:":                          1,
		"cache.invalid,6379":                         1,
		"cache.invalid,PW" + strings.Repeat("x", 64): 1,
		"app:PW":                                0,
		"app:PW@cache.invalid":                  0,
		"PW@cache.invalid:7000":                 0,
		"redis://cache.invalid;password=PW":     0,
		"redis://PW:12,x@cache.invalid":         1,
		"redis://app:12,/PW@cache.invalid":      1,
		"fe80::1%password=PW":                   0,
		"/nonexistent/redis.sock;password=PW":   0,
		"/nonexistent/redis.sock?password=PW":   0,
		"unix:///nonexistent/redis.sock;pwd=PW": 0,

		"redis+cluster://app:PW,x@cache.invalid":                     0,
		"redis+cluster://app:12/PW@cache.invalid":                    0,
		"redis+cluster://cache.invalid?password=PW":                  0,
		"redis+cluster://cache.invalid?addr=PW":                      0,
		"redis+cluster://cache.invalid/1":                            0,
		"redis+cluster://:7000":                                      0,
		"redis+ring://:PW@cache.invalid":                             0,
		"unix+cluster:///nonexistent/redis.sock":                     0,
		"redis+sentinel://:PW@cache.invalid":                         0,
		"redis+sentinel://a.invalid,b.invalid?master_name=a":         0,
		"redis+sentinel://cache.invalid?master_name=a?password=PW":   0,
		"redis+sentinel://cache.invalid?master_name=a&password=x,PW": 1,
		"redis+sentinel://cache.invalid?master_name=a&password=x#PW": 0,
		"redis+sentinel://cache.invalid?master_name=a&password=x;PW": 0,
		"redis+sentinel://cache.invalid?master_name=a&password=x&PW": 0,
	} {
		t.Run(list, func(t *testing.T) {
			targets, err := dialed(site.Context(t),
				node.Config{Addrs: strings.Split(strings.ReplaceAll(list, "PW", secret), ",")})
			wantError(t, err, node.ErrConfig, fmt.Sprintf("Addrs[%d]", position))
			if len(targets) > 0 {
				t.Errorf("dialled %q", targets)
			}
		})
	}
}

func TestAddressListWithSpacesAndTrailingComma(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	a := s.Addrs()
	typed := fmt.Sprintf(" %s, REDIS://%s/ ,valkey://%s,", a[0], a[1], a[2])
	plain := joinInService(s).Group
	startWork(t, plain).finish(t, connect(t, node.Config{Addrs: strings.Split(typed, ",")}))
}

func FuzzAddress(f *testing.F) {
	for typed := range typedAddresses {
		f.Add(typed)
	}
	for _, typed := range []string{"", ":", "://", "[", "unix://", "redis://", "redis://h/-1",
		"redis://h?pool_size=-1", "redis://h?protocol=9", "a b"} {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		targets, err := dialed(site.Context(t), node.Config{Addrs: []string{typed}})
		refused := errors.Is(err, node.ErrConfig)
		if refused == (len(targets) > 0) || refused == errors.Is(err, node.ErrNoQuorum) {
			t.Errorf("%q is neither refused nor dialed: %q, %v", typed, targets, err)
		}
	})
}

// A password with an unescaped delimiter makes a URL parser take its parts for
// a port, a path or a query, which are things that errors like to quote.
func FuzzG3NoPasswordLeaks(f *testing.F) {
	for _, delimiter := range []string{"", "/", "?", "#", "@", ":", "%", " ", ",", "://", "1/", "1#", "1?", "@h/",
		"@/", "\x00"} {
		f.Add(delimiter, "")
		f.Add("", delimiter)
		f.Add(delimiter, delimiter)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		password := before + secret + after
		for _, form := range []string{
			"redis://:%s@cache.invalid", "rediss://app:%s@cache.invalid:7000/1", "app:%s@cache.invalid:7000",
			"unix://app:%s@/nonexistent/redis.sock", "redis:/app:%s@cache.invalid", "http://app:%s@cache.invalid",
			"redis+cluster://app:%s@cache.invalid", "redis+sentinel://app:%s@cache.invalid?master_name=a",
		} {
			var records logbook
			cfg := node.Config{Addrs: []string{fmt.Sprintf(form, password)}}
			records.attach(&cfg)
			targets, err := dialed(site.Context(t), cfg)
			shown := fmt.Sprint(targets, err, records.all())
			if strings.Contains(shown, secret) {
				t.Errorf("%q shows its password: %s", cfg.Addrs[0], shown)
			}
		}
	})
}
