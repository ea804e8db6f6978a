package node_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/site"
)

// go-redis runs the hooks also around the handshake of a subscription.
func TestCallersSubscriptionOutlivesABadHandshake(t *testing.T) {
	for name, misbehave := range map[string]func(*testing.T){
		"panic": func(*testing.T) { panic("a bug in the hook") },
		"stall": func(t *testing.T) { <-t.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
				host := s.NewClient()
				client := host.RedisClients()[0]
				var broken atomic.Bool
				client.AddHook(commandHook(func(cmd redis.Cmder, next func() error) error {
					if cmd.Name() == "hello" && broken.Load() {
						misbehave(t)
					}
					return next()
				}))
				g := connectThrough(host, client)
				broken.Store(true)
				host.Link(0).Cut()
				host.Link(0).Heal()
				time.Sleep(10 * time.Second)
				broken.Store(false)
				time.Sleep(10 * time.Second)
				heard := site.Value(s.Admin(0).Publish(t.Context(), "{quorate}:"+record.Channel(quorum.GroupOf(g).ID), "").Result())(t)
				if heard != 1 {
					t.Errorf("the group has %d subscriptions", heard)
				}
			})
		})
	}
}
