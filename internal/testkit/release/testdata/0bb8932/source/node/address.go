package node

import (
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// schemes maps those that users may write to those that go-redis knows.
var schemes = map[string]string{"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss", "unix": "unix"}

func tidy(addr string) string { return strings.Trim(addr, " \t\r\n,") }

// parseAddr reads one entry of Config.Addrs. Its errors never quote the entry:
// a password with an unescaped / or # can turn up as any part of a URL.
func parseAddr(addr string) (*redis.Options, error) {
	addr = tidy(addr)
	scheme, rest, found := strings.Cut(addr, "://")
	if !found {
		scheme, rest = "redis", addr
		if ip, err := netip.ParseAddr(addr); err == nil && ip.Is6() {
			rest = "[" + url.PathEscape(addr) + "]"
		} else if strings.HasPrefix(addr, "/") {
			return &redis.Options{Network: "unix", Addr: addr}, nil
		}
	}
	scheme, known := schemes[strings.ToLower(scheme)]
	if !known {
		return nil, errors.New("has an unknown scheme; use redis://, rediss://, valkey://, valkeys:// or unix://")
	}
	unreadable := errors.New("is not host:port or a URL like redis://user:password@host:port/db; " +
		"give one address per entry, and percent-encode special characters in a password")
	parsed, err := url.Parse(scheme + "://" + rest)
	if err != nil {
		return nil, unreadable
	}
	options, err := redis.ParseURL(parsed.String())
	if err != nil {
		return nil, unreadable
	}
	if scheme == "unix" {
		if parsed.Host != "" || parsed.User != nil && strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
			return nil, unreadable
		}
		return options, nil
	}
	_, port, err := net.SplitHostPort(options.Addr)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 ||
		parsed.Hostname() == "" || strings.ContainsAny(parsed.Host, ", ") ||
		strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") {
		return nil, unreadable
	}
	return options, nil
}
