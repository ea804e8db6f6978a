package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/script"
)

// maxShards is far beyond any use, as every node handles every request.
const maxShards = 64

// A Config has the fields of node.Config that say how to reach the nodes.
type Config struct {
	Addrs       []string
	Clients     []redis.UniversalClient
	Shards      int
	Namespace   script.Namespace
	Username    string
	Password    string
	Credentials func(context.Context) (username, password string, err error)
	TLS         *tls.Config
	Dial        func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Check returns an ErrConfig if the fields contradict each other, or a client cannot be used.
func (c Config) Check() error {
	hasAddrs := slices.ContainsFunc(c.Addrs, func(addr string) bool { return trimAddr(addr) != "" })
	hasClients := len(c.Clients) > 0
	hasAccount := c.Username != "" || c.Password != ""
	hasLogin := hasAccount || c.Credentials != nil
	hasDialing := c.TLS != nil || c.Dial != nil
	switch {
	case !hasAddrs && !hasClients:
		return configError("no nodes; set Config.Addrs or Config.Clients")
	case hasAddrs && hasClients:
		return configError("both Config.Addrs and Config.Clients are set; keep one")
	case hasClients && (hasLogin || hasDialing):
		return configError("Config.Username, Password, Credentials, TLS and Dial apply only to Addrs; " +
			"set them on the Clients instead")
	case hasAccount && c.Credentials != nil:
		return configError("Config.Credentials is set beside Username or Password; keep one")
	case c.Shards < 0 || c.Shards > maxShards:
		return configError("Config.Shards is %d; use 3 or 5, at most %d, or 0 for a Cluster as one node",
			c.Shards, maxShards)
	}
	for i, client := range c.Clients {
		if err := checkClient(client); err != nil {
			return configError("Config.Clients[%d] %v", i, err)
		}
	}
	return nil
}

func checkClient(client redis.UniversalClient) error {
	value := reflect.ValueOf(client)
	isNilPointer := value.Kind() == reflect.Pointer && value.IsNil()
	if client == nil || isNilPointer {
		return errors.New("is nil; pass a client for each node")
	}
	var addrs []string
	switch client := client.(type) {
	case *redis.Client:
		if client.Options().Network != "unix" {
			addrs = []string{client.Options().Addr}
		}
	case *redis.ClusterClient:
		addrs = client.Options().Addrs
	case *redis.Ring, *redis.MultiDBClient:
		return fmt.Errorf("is a %T, which moves keys between unrelated servers; pass one client for each server", client)
	case *redis.AutoPipeliner:
		return fmt.Errorf("is a %T, which resends commands; pass the client that it wraps", client)
	}
	// Errors name the address, and these are the marks of a password in it.
	if strings.ContainsAny(strings.Join(addrs, ""), "=@") {
		return errors.New("has an address that is not host:port; set its password and other settings in their own options")
	}
	return nil
}

func configError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errs.ErrConfig, fmt.Sprintf(format, args...))
}
