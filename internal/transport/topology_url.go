package transport

import (
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const sentinelPort = "26379"

const urlAdvice = "; write one addr for each further server, with no commas, " +
	"and percent-encode special characters in a password (%2C for a comma, %40 for an @)"

var (
	errClusterURL = errors.New("is not a URL like redis+cluster://user:password@host:port?addr=host:port, " +
		"which has no database" + urlAdvice)
	errSentinelURL = errors.New("is not a URL like " +
		"redis+sentinel://host:port/db?master_name=NAME&addr=host:port&username=USER&password=PASSWORD" + urlAdvice)
)

func parseClusterURL(addr string) (address, error) {
	parsed, ok := parseWhole(addr)
	if !ok {
		return nil, errClusterURL
	}
	options, err := redis.ParseClusterURL(parsed.String())
	if err != nil {
		return nil, errClusterURL
	}
	hasNoDatabase := slices.Contains([]string{"", "/", "/0"}, parsed.Path)
	if !hasNoDatabase || !areHostsAndPorts(options.Addrs) {
		return nil, errClusterURL
	}
	return clusterAddress{ClusterOptions: options}, nil
}

func parseSentinelURL(addr string) (address, error) {
	parsed, ok := parseWhole(addr)
	if !ok {
		return nil, errSentinelURL
	}
	if parsed.Port() == "" {
		parsed.Host = net.JoinHostPort(parsed.Hostname(), sentinelPort)
	}
	options, err := redis.ParseFailoverURL(parsed.String())
	if err != nil {
		return nil, errSentinelURL
	}
	// Errors show the name, and these are the marks of a further setting in it.
	hasName := options.MasterName != "" && !strings.ContainsAny(options.MasterName, "=?")
	if !hasName || !areHostsAndPorts(options.SentinelAddrs) {
		return nil, errSentinelURL
	}
	return sentinelAddress{FailoverOptions: options}, nil
}

// parseWhole refuses a URL of which go-redis would drop or make up a part.
func parseWhole(addr string) (_ *url.URL, ok bool) {
	parsed, err := url.Parse(addr)
	if err != nil {
		return nil, false
	}
	_, err = url.ParseQuery(parsed.RawQuery)
	dropsPart := err != nil || strings.Contains(addr, "#")
	hasHost := isHost(parsed.Hostname()) && !hasStrayAt(parsed)
	return parsed, hasHost && !dropsPart
}

func areHostsAndPorts(addrs []string) bool {
	return !slices.ContainsFunc(addrs, func(addr string) bool { return !isHost(hostOf(addr)) || !hasPort(addr) })
}
