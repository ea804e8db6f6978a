package transport

import (
	"context"
	"net"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/failedconn"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// sentinelMode is in a Sentinel's INFO, as Redis or Valkey words it.
var sentinelMode = regexp.MustCompile(`(?m)^(redis|server)_mode:sentinel`)

// explainSentinel returns err, or a better one if the server lacks a command
// because it is a Sentinel.
func explainSentinel(ctx context.Context, client redis.UniversalClient, err error) error {
	if !script.IsUnknownCommand(err) {
		return err
	}
	// Its own handshake may be what has failed, at SELECT or CLUSTER.
	options := loginOnlyOptions(client)
	if options != nil {
		client = redis.NewClient(options)
		defer client.Close()
	}
	info, infoErr := client.Info(ctx, "server").Result()
	switch {
	case sentinelMode.MatchString(info):
		return configError("this is a Sentinel, which holds no data; give the address of a Redis server, " +
			"or, to follow its failovers, write redis+sentinel://host:port?master_name=NAME " +
			"or pass a redis.NewFailoverClient in Config.Clients")
	case redis.HasErrorPrefix(infoErr, "NOAUTH"): // Redis looks a command up before it asks for a password
		return infoErr
	}
	return err
}

// recoverAlert returns err, or the TLS alert that it hides. A server that rejects
// a certificate resets the connection, and go-redis reads nothing once a write has
// failed. So this connects again, and only reads.
func recoverAlert(ctx context.Context, client redis.UniversalClient, err error) error {
	if !isReset(err) {
		return err
	}
	options := loginOnlyOptions(client)
	if options == nil || options.TLSConfig == nil {
		return err
	}
	conn, _ := options.Dialer(ctx, options.Network, options.Addr)
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(quorum.Timeout / 2))
	_, alert := conn.Read(make([]byte, 1))
	if isAlert(alert) {
		return alert
	}
	return err
}

// loginOnlyOptions returns options that reach the client's server and only log in. It
// returns nil for a type of client that does not tell.
func loginOnlyOptions(client redis.UniversalClient) *redis.Options {
	theirs := serverOptions(client)
	if theirs == nil {
		return nil
	}
	dial := theirs.Dialer
	if dial == nil {
		dial = redis.NewDialer(theirs)
	}
	bare := noRetryOptions(&redis.Options{Network: theirs.Network, Addr: theirs.Addr})
	bare.TLSConfig = theirs.TLSConfig
	bare.Username = theirs.Username
	bare.Password = theirs.Password
	bare.CredentialsProvider = theirs.CredentialsProvider
	bare.CredentialsProviderContext = theirs.CredentialsProviderContext
	bare.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		return orFailed(dial(ctx, network, addr)), nil
	}
	return bare
}

// serverOptions returns how the client reaches its server, or a Cluster's first, or else nil.
func serverOptions(client redis.UniversalClient) *redis.Options {
	switch client := client.(type) {
	case *redis.Client:
		return client.Options()
	case *redis.ClusterClient:
		cluster := client.Options()
		if len(cluster.Addrs) == 0 {
			return nil
		}
		return &redis.Options{
			Network:                    "tcp",
			Addr:                       cluster.Addrs[0],
			Dialer:                     cluster.Dialer,
			DialTimeout:                quorum.Timeout,
			TLSConfig:                  cluster.TLSConfig,
			Username:                   cluster.Username,
			Password:                   cluster.Password,
			CredentialsProvider:        cluster.CredentialsProvider,
			CredentialsProviderContext: cluster.CredentialsProviderContext,
		}
	}
	return nil
}

// orFailed reports a failed dial as a connection that fails; package failedconn says why.
func orFailed(conn net.Conn, err error) net.Conn {
	if err != nil {
		return failedconn.New(&net.TCPAddr{}, err)
	}
	return conn
}
