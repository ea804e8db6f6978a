package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// failoverChannel is where a Sentinel says that a set has a new primary. The set's name comes first.
const failoverChannel = "+switch-master"

// resubscribePause lies between two subscriptions to failoverChannel.
const resubscribePause = 500 * time.Millisecond

// A Sentinel set has two logins, and other libraries' URLs have them in other places.
const (
	sentinelLoginAdvice = "(the Sentinels' login is the URL's USER:PASSWORD@)"
	primaryLoginAdvice  = "(the primary's login is the URL's &username= and &password=, or else the Config's)"
)

// A sentinelAddress is a redis+sentinel:// URL.
type sentinelAddress struct{ *redis.FailoverOptions }

func (a sentinelAddress) String() string { return a.SentinelAddrs[0] + "/" + a.MasterName }

func (a sentinelAddress) open(lifetime context.Context, cfg Config) []Conn {
	forSentinels := redis.Options{
		Network:    "tcp",
		Addr:       a.SentinelAddrs[0],
		ClientName: a.ClientName,
		Username:   a.SentinelUsername,
		Password:   a.SentinelPassword,
		TLSConfig:  a.TLSConfig,
	}
	forPrimary := forSentinels
	forPrimary.DB = a.DB
	forPrimary.Protocol = a.Protocol
	forPrimary.Username = a.Username
	forPrimary.Password = a.Password
	withoutLogin := Config{TLS: cfg.TLS, Dial: cfg.Dial}

	c := &sentinelConn{
		masterName: a.MasterName,
		sentinels:  directory{connector: newConnector(withoutLogin, &forSentinels), seeds: a.SentinelAddrs},
	}
	servers := newConnector(cfg, &forPrimary)
	c.followingConn = newFollowingConn(lifetime, a.String(), servers, c.sentinels.connector, c.findPrimary)
	c.watching.Go(c.watchForFailovers)
	return []Conn{c}
}

// A sentinelConn is the way to the primary of a Sentinel set.
type sentinelConn struct {
	*followingConn
	masterName string
	sentinels  directory

	watching sync.WaitGroup
	// askFirst is a Sentinel that may know of a failover before the others do.
	askFirst atomic.Pointer[string]
}

func (c *sentinelConn) Process(ctx context.Context, cmd redis.Cmder) error {
	primary, err := c.locate(c.mayHaveMoved.Swap(false))
	if err != nil {
		return err
	}
	err = primary.Process(ctx, cmd)
	if redis.IsAuthError(err) {
		return fmt.Errorf("%w %s", err, primaryLoginAdvice)
	}
	return err
}

func (c *sentinelConn) findPrimary() (string, error) {
	addrs := c.sentinels.shuffled()
	first := c.askFirst.Swap(nil)
	if first != nil {
		addrs = slices.Insert(addrs, 0, *first)
	}
	return question[string](c.askForPrimary).askInTurn(c.lifetime, c.sentinels.connector, addrs)
}

func (c *sentinelConn) askForPrimary(ctx context.Context, sentinel *server) (string, error) {
	cmd := redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", c.masterName)
	err := sentinel.client.Process(context.WithoutCancel(ctx), cmd) // see ownedConn.Process
	switch {
	case errors.Is(err, redis.Nil):
		return "", configError("this Sentinel knows no primary by the URL's master_name")
	case err != nil && script.IsUnknownCommand(err):
		return "", configError("this server is no Sentinel; give a Sentinel's port, or write the URL without +sentinel")
	case redis.HasErrorPrefix(err, "NOPERM"):
		return "", configError("this Sentinel's user may not ask; grant it " + SentinelACLRules)
	case redis.IsAuthError(err):
		return "", fmt.Errorf("%w %s", err, sentinelLoginAdvice)
	case err != nil:
		return "", err
	case len(cmd.Val()) != 2:
		return "", errors.New("its answer is no host and port")
	}
	c.discoverSentinels(ctx, sentinel)
	return net.JoinHostPort(cmd.Val()[0], cmd.Val()[1]), nil
}

// SentinelACLRules are those that a user needs on the Sentinels.
const SentinelACLRules = "&+switch-master +subscribe +ping +sentinel|get-master-addr-by-name +sentinel|sentinels"

func (c *sentinelConn) discoverSentinels(ctx context.Context, sentinel *server) {
	cmd := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", c.masterName)
	if err := sentinel.Process(ctx, cmd); err != nil {
		return // the seeds will do
	}
	addrs := []string{sentinel.String()}
	for _, other := range cmd.Val() {
		addrs = append(addrs, net.JoinHostPort(other["ip"], other["port"]))
	}
	c.sentinels.discovered.Store(&addrs)
}

// watchForFailovers runs until the lifetime ends. After a planned failover the old primary
// goes on serving for some seconds, so no error would make the node leave it.
func (c *sentinelConn) watchForFailovers() {
	for {
		c.watch(c.sentinels.shuffled()[0])
		if err := clock.Sleep(c.lifetime, resubscribePause); err != nil {
			return
		}
	}
}

func (c *sentinelConn) watch(addr string) {
	searchAgain := func() {
		c.askFirst.Store(&addr)
		c.Rediscover(c.lifetime)
	}
	sentinel := c.sentinels.connect(c.lifetime, addr)
	defer sentinel.close()
	_ = sentinel.Subscribe(c.lifetime, Subscription{ // findPrimary reports what is wrong with the Sentinels
		Channels:   []string{failoverChannel},
		Subscribed: searchAgain, // a failover may have been missed
		Pushed: func(_ int, failover string) {
			if strings.HasPrefix(failover, c.masterName+" ") {
				searchAgain()
			}
		},
	})
}

func (c *sentinelConn) Close() {
	c.watching.Wait()
	c.followingConn.Close()
}
