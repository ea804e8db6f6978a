package transport

import (
	"crypto/tls"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestAnnouncedAddressIsCompleted(t *testing.T) {
	for _, c := range []struct{ announced, asked, want string }{
		{announced: "192.0.2.2:7001", asked: "seed.invalid:7000", want: "192.0.2.2:7001"},
		{announced: ":7001", asked: "seed.invalid:7000", want: "seed.invalid:7001"},
		{announced: "?:7001", asked: "[2001:db8::1]:7000", want: "[2001:db8::1]:7001"},
		{announced: "127.0.0.1:7001", asked: "seed.invalid:7000", want: "seed.invalid:7001"},
		{announced: "127.0.0.2:7001", asked: "127.0.0.1:7000", want: "127.0.0.2:7001"},
		{announced: "192.0.2.2:0", asked: "seed.invalid:7000", want: "192.0.2.2:7000"},
	} {
		got := completeAddr(c.announced, c.asked)
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestNameThatACertificateMustHave(t *testing.T) {
	const (
		byName = "rediss://seed.invalid"
		ip     = "192.0.2.2"
	)
	for _, c := range []struct {
		url, host, want string
		config          *tls.Config
	}{
		{url: byName, host: ip, want: "seed.invalid"},
		{url: byName, host: "other.invalid", want: "other.invalid"},
		{url: byName + "?tls_verify_node_host=true", host: ip, want: ip},
		{url: "rediss://192.0.2.1", host: ip, want: ip},
		{url: "redis://seed.invalid", host: ip, config: &tls.Config{}, want: "seed.invalid"},
		{url: byName, host: ip, config: &tls.Config{ServerName: "set.invalid"}, want: "set.invalid"},
	} {
		parsed, err := redis.ParseClusterURL(c.url)
		if err != nil {
			t.Fatal(err)
		}
		servers := newConnector(Config{TLS: c.config}, &redis.Options{Addr: parsed.Addrs[0], TLSConfig: parsed.TLSConfig})
		got := servers.tlsFor(c.host + ":7000").ServerName
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
