package transport

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// dropIfLoggedOut ends the client's one connection if err says that it is not logged in,
// so that the next asks for credentials again. go-redis would keep it: it gives up a
// connection only when a read fails, which is what the PING is for.
func dropIfLoggedOut(ctx context.Context, client *redis.Client, err error) {
	refusedAtLogin := redis.HasErrorPrefix(err, "WRONGPASS") // such a connection is never used
	if !redis.IsAuthError(err) || refusedAtLogin {
		return
	}
	pipe := client.Pipeline()
	pipe.Do(ctx, "quit")
	pipe.Ping(ctx)
	_, _ = pipe.Exec(ctx)
}
