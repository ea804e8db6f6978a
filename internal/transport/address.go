package transport

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

const maxHostName = 253

var (
	// schemes maps those that users may write to those that go-redis knows.
	schemes = map[string]string{
		"redis":   "redis",
		"rediss":  "rediss",
		"valkey":  "redis",
		"valkeys": "rediss",
		"unix":    "unix",
	}

	hostLabel = regexp.MustCompile(`^\w([\w-]{0,61}\w)?$`)
	ipv6Zone  = regexp.MustCompile(`^[\w.-]*$`)
	// withoutScheme is a host, a port and a database, and leaves no room for a password.
	withoutScheme = regexp.MustCompile(`^([\w.-]+|\[[\w.:%-]+\])(:\d+)?(/\d*)?$`)
	// notInPath finds the marks of a list, or of settings, that follow a socket's path.
	notInPath = regexp.MustCompile(`[=,;"'[:cntrl:]]`)
	// endsInPassword finds a Sentinel URL whose last setting is the primary's password.
	endsInPassword = regexp.MustCompile(`[?&]password=[^&]*$`)
)

// No error quotes the entry: a password can turn up as any part of it.
var (
	errScheme = errors.New("has an unknown scheme; use redis://, rediss://, valkey://, valkeys:// or unix://, " +
		"or one like redis+cluster:// or rediss+sentinel://")
	errAddress = errors.New("is not host:port, a socket's path or a URL like redis://user:password@host:port/db; " +
		"give one address per entry, without quotes or key=value settings, " +
		"and percent-encode special characters in a password (%2C for a comma, %20 for a space)")
)

// An address is an entry of Config.Addrs.
type address interface {
	// open returns the nodes that it stands for.
	open(lifetime context.Context, cfg Config) []Conn
	// String says where it leads, without a password.
	String() string
}

func trimAddr(addr string) string { return strings.Trim(addr, " \t\r\n,") }

// parseAddrs reads Config.Addrs. One bad entry fails them all, since its
// neighbours may be other pieces of the same password.
func parseAddrs(addrs []string) ([]address, error) {
	if err := checkCommas(addrs); err != nil {
		return nil, err
	}
	var parsed []address
	var earlier []string
	first := map[string]int{}
	for i, addr := range addrs {
		addr = trimAddr(addr)
		if addr == "" {
			continue
		}
		entry, err := parseAddr(addr)
		if mayBeRestOfPassword(addr, earlier) {
			err = errAddress
		}
		if err != nil {
			return nil, configError("Config.Addrs[%d] %v", i, err)
		}
		server := strings.ToLower(entry.String())
		if j, twice := first[server]; twice {
			return nil, configError("Config.Addrs[%d] and Addrs[%d] are the same server, listed twice; "+
				"list independent servers, each once", j, i)
		}
		first[server] = i
		earlier = append(earlier, addr)
		parsed = append(parsed, entry)
	}
	return parsed, nil
}

// mayBeRestOfPassword reports whether a list may have been split inside the password of an earlier URL.
func mayBeRestOfPassword(addr string, earlier []string) bool {
	likeEndOfURL := strings.HasPrefix(addr, "/") && strings.Contains(addr, "@")
	if likeEndOfURL && slices.ContainsFunc(earlier, isTCPURL) {
		return true
	}
	followsPassword := len(earlier) > 0 && endsInPassword.MatchString(earlier[len(earlier)-1])
	return followsPassword && !strings.Contains(addr, ":")
}

func isTCPURL(addr string) bool {
	scheme, _, isURL := strings.Cut(addr, "://")
	return isURL && !strings.EqualFold(scheme, "unix")
}

func parseAddr(addr string) (address, error) {
	ip, _ := netip.ParseAddr(addr)
	switch {
	case strings.Contains(addr, "://"):
		return parseURL(addr)
	case strings.HasPrefix(addr, "/") && !notInPath.MatchString(addr):
		return serverAddress{Options: &redis.Options{Network: "unix", Addr: addr}}, nil
	case ip.Is6():
		return parseURL("redis://[" + url.PathEscape(addr) + "]")
	case !withoutScheme.MatchString(addr):
		return nil, errAddress
	case strings.Contains(addr, "%25"): // a zone, escaped as in a URL
		return parseURL("redis://" + addr)
	}
	return parseURL("redis://" + strings.Replace(addr, "%", "%25", 1))
}

func parseURL(addr string) (address, error) {
	scheme, rest, _ := strings.Cut(addr, "://")
	scheme, topology, hasTopology := strings.Cut(strings.ToLower(scheme), "+")
	scheme, known := schemes[scheme]
	switch {
	case !known:
		return nil, errScheme
	case !hasTopology:
		return parseServerURL(scheme, rest)
	case topology == "cluster":
		return parseClusterURL(scheme + "://" + rest)
	case topology == "sentinel":
		return parseSentinelURL(scheme + "://" + rest)
	}
	return nil, errScheme
}

func parseServerURL(scheme, rest string) (address, error) {
	parsed, err := url.Parse(scheme + "://" + rest)
	if err != nil {
		return nil, errAddress
	}
	strayAt := hasStrayAt(parsed)
	options, err := redis.ParseURL(parsed.String())
	if err != nil && strayAt {
		return nil, errAddress
	}
	if err != nil {
		return nil, cmp.Or(badSetting(parsed, redis.ParseURL), errAddress)
	}
	if scheme == "unix" {
		onlyPath := parsed.Host == "" && !notInPath.MatchString(parsed.EscapedPath())
		passwordInPath := parsed.User != nil && strayAt
		if !onlyPath || passwordInPath {
			return nil, errAddress
		}
		return serverAddress{Options: options}, nil
	}
	isHostAndPort := isHost(parsed.Hostname()) && hasPort(options.Addr)
	if strayAt || !isHostAndPort {
		return nil, errAddress
	}
	return serverAddress{Options: options}, nil
}

// hasStrayAt finds an unescaped / ? or # in a password, which moves the @ that ends it behind the host.
func hasStrayAt(u *url.URL) bool { return strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") }

// isHost reports whether text is an IP address, or a name that DNS could hold.
func isHost(text string) bool {
	ip, err := netip.ParseAddr(text)
	if err == nil {
		return ipv6Zone.MatchString(ip.Zone())
	}
	name := strings.TrimSuffix(text, ".")
	for label := range strings.SplitSeq(name, ".") {
		if !hostLabel.MatchString(label) {
			return false
		}
	}
	onlyDigits := strings.Trim(name, "0123456789.") == ""
	return len(name) <= maxHostName && !onlyDigits
}

func hasPort(addr string) bool {
	_, port, _ := net.SplitHostPort(addr)
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number != 0
}
