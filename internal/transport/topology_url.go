package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const sentinelPort = "26379"

const (
	clusterExample  = "redis+cluster://user:password@host:port?addr=host:port"
	sentinelExample = "redis+sentinel://host:port/db?master_name=NAME&addr=host:port&username=USER&password=PASSWORD"
)

var (
	topologyScheme = regexp.MustCompile(`(?i)^\w+\+(cluster|sentinel)://`)
	// commaBetweenServers finds one after the login and before the settings, or in an addr.
	commaBetweenServers = regexp.MustCompile(`^[^?]*,[^@]*$|[?&]addr=[^&]*,`)
)

var (
	errComma     = errors.New("has a comma between servers, where each further one needs an addr of its own")
	errMalformed = errors.New("cannot be read as a URL: check its port, " +
		"and percent-encode special characters in a password (%2F for a /, %40 for an @)")
	errServer = errors.New("names a server that is not host:port")
)

func parseClusterURL(addr string) (address, error) {
	options, err := clusterOptions(addr)
	if err != nil {
		return nil, fmt.Errorf("%w; write it like %s", err, clusterExample)
	}
	return clusterAddress{ClusterOptions: options}, nil
}

func parseSentinelURL(addr string) (address, error) {
	options, err := sentinelOptions(addr)
	if err != nil {
		return nil, fmt.Errorf("%w; write it like %s", err, sentinelExample)
	}
	return sentinelAddress{FailoverOptions: options}, nil
}

func clusterOptions(addr string) (*redis.ClusterOptions, error) {
	parsed, err := parseWhole(addr)
	if err != nil {
		return nil, err
	}
	options, err := redis.ParseClusterURL(parsed.String())
	switch {
	case err != nil:
		return nil, cmp.Or(badSetting(parsed, redis.ParseClusterURL), errMalformed)
	case !slices.Contains([]string{"", "/", "/0"}, parsed.Path):
		return nil, errors.New("has a path, but a Cluster has no databases")
	case !areHostsAndPorts(options.Addrs):
		return nil, errServer
	}
	return options, nil
}

func sentinelOptions(addr string) (*redis.FailoverOptions, error) {
	parsed, err := parseWhole(addr)
	if err != nil {
		return nil, err
	}
	if parsed.Port() == "" {
		parsed.Host = net.JoinHostPort(parsed.Hostname(), sentinelPort)
	}
	options, err := redis.ParseFailoverURL(parsed.String())
	switch {
	case err != nil:
		return nil, cmp.Or(badSetting(parsed, redis.ParseFailoverURL), errors.New("has a path that is no database's number"))
	case options.MasterName == "":
		return nil, errors.New("has no master_name")
	case strings.ContainsAny(options.MasterName, "=?"): // errors show the name, and this may be a password
		return nil, errors.New("has a second ? or an = in its master_name, where settings need an & between them")
	case !areHostsAndPorts(options.SentinelAddrs):
		return nil, errServer
	}
	return options, nil
}

// parseWhole refuses a URL of which go-redis would drop or make up a part.
func parseWhole(addr string) (*url.URL, error) {
	if commaBetweenServers.MatchString(addr) {
		return nil, errComma
	}
	parsed, err := url.Parse(addr)
	if err != nil {
		return nil, errMalformed
	}
	_, err = url.ParseQuery(parsed.RawQuery)
	dropsPart := err != nil || strings.Contains(addr, "#")
	switch {
	case dropsPart || hasStrayAt(parsed):
		return nil, errMalformed
	case !isHost(parsed.Hostname()):
		return nil, errServer
	}
	return parsed, nil
}

// badSetting returns an error for the first setting of u that parse refuses, if any. It gives
// an unknown one by its position, since that may be the rest of a password.
func badSetting[Options any](u *url.URL, parse func(string) (Options, error)) error {
	settings := strings.Split(u.RawQuery, "&")
	for i, setting := range settings {
		_, err := parse(u.Scheme + "://host/0?" + setting)
		name, _, _ := strings.Cut(setting, "=")
		switch {
		case err == nil:
			continue
		case !strings.Contains(err.Error(), "unexpected option"):
			return fmt.Errorf("has a bad value for %s", name)
		case name == "username" || name == "password":
			return fmt.Errorf("has its %s as a setting, but that goes before the host", name)
		}
		return fmt.Errorf("has an unknown setting, number %d of %d after the ?", i+1, len(settings))
	}
	return nil
}

// checkCommas refuses a list that seems to have been split inside the URL of a Cluster or a Sentinel set.
func checkCommas(addrs []string) error {
	const none = -1
	lastURL := none
	for i, addr := range addrs {
		addr = trimAddr(addr)
		standsAlone := strings.Contains(addr, "://") || strings.HasPrefix(addr, "/")
		switch {
		case topologyScheme.MatchString(addr):
			lastURL = i
		case standsAlone:
			lastURL = none
		case addr != "" && lastURL != none:
			return configError("Config.Addrs[%d] seems to be the rest of the URL in Addrs[%d], but a comma starts "+
				"another node; write further servers as ?addr=host:port&addr=host:port, "+
				"a comma in a password as %%2C, and a node of its own as redis://host:port", i, lastURL)
		}
	}
	return nil
}

func areHostsAndPorts(addrs []string) bool {
	return !slices.ContainsFunc(addrs, func(addr string) bool { return !isHost(hostOf(addr)) || !hasPort(addr) })
}
