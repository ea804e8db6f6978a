// Package transport reaches a group's nodes through go-redis: with clients of its own for
// Config.Addrs, or with those that it borrows from Config.Clients. Either way a call ends
// within a timeout, the user's code can neither hang nor crash the caller, and an error
// names its cause and no password.
package transport

import (
	"context"
	"errors"
	"net"

	"github.com/redis/go-redis/v9"
)

// A Conn is the way to one node. It connects when it is used, and again after a failure.
type Conn interface {
	// Process runs a command whose result is a redis.Cmd's. It gives up on a silent
	// node after quorum.Timeout, and keeps nothing of cmd once it has returned.
	Process(ctx context.Context, cmd redis.Cmder) error
	// Pipeline is Process for several commands in one round trip, each of which gets its
	// value or its error. A Cluster may run them in any order.
	Pipeline(ctx context.Context, cmds []*redis.Cmd)
	// CanPipeline reports whether Pipeline is likely to work.
	CanPipeline() bool
	// Subscribe runs one subscription, on a connection of its own, until that fails or
	// ctx ends. It returns why it has ended.
	Subscribe(ctx context.Context, s Subscription) error
	// Rediscover says that the node is down, and may have moved to another server.
	Rediscover(ctx context.Context)
	// Primary returns the address of the server that the node was last found on, if it is
	// a slot or a Sentinel set of Config.Addrs. Otherwise it is empty. It does not wait.
	Primary() string
	// AwaitsHandshake reports whether the latest TLS handshake has had no answer. It does not wait.
	AwaitsHandshake() bool
	// Close frees what Open has made. The lifetime must have ended, and so must all calls.
	Close()
	// String names the node, without a password.
	String() string
}

// Open returns a Conn for each node of cfg, which has passed Check. The end of lifetime
// ends every call on them, unless it is stuck in the user's code.
func Open(lifetime context.Context, cfg Config) ([]Conn, error) {
	addresses, err := parseAddrs(cfg.Addrs)
	if err != nil {
		return nil, err
	}
	if cfg.Shards > 0 && !isOneCluster(addresses, cfg.Clients) {
		return nil, notOneCluster(addresses)
	}
	var conns []Conn
	for i, client := range cfg.Clients {
		conns = append(conns, borrow(cfg, i, client)...)
	}
	for _, address := range addresses {
		conns = append(conns, address.open(lifetime, cfg)...)
	}
	return conns, nil
}

func notOneCluster(addresses []address) error {
	const need = "Config.Shards needs a single Cluster"
	const example = "one address like redis+cluster://host:port?addr=host:port"
	switch len(addresses) {
	case 0:
		return configError("%s; give one ClusterClient, or %s", need, example)
	case 1:
		return configError("%s; give %s", need, example)
	}
	return configError("%s, but Config.Addrs has %d entries, and a comma starts another; give %s",
		need, len(addresses), example)
}

func isOneCluster(addresses []address, clients []redis.UniversalClient) (isCluster bool) {
	if len(addresses) == 1 {
		_, isCluster = addresses[0].(clusterAddress)
	}
	if len(clients) == 1 {
		_, isCluster = clients[0].(*redis.ClusterClient)
	}
	return isCluster
}

// IsTimeout reports whether err says that the node, or the user's code, took too long.
func IsTimeout(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout()
}
