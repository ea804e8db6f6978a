package node_test

import (
	"context"
	"fmt"
	"log"

	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// One Redis Cluster with three primaries serves as three nodes.
func ExampleConfig_shards() {
	// With a real Cluster, write its URL, such as redis+cluster://redis:6379, and leave Dial out.
	servers := embedded.NewCluster(3)
	defer servers.Close()
	cfg := node.Config{Addrs: []string{servers.AsRedisCluster()}, Shards: 3, Dial: servers.Dial}
	ctx := context.Background()
	declare(ctx, cfg)

	g, err := node.Connect(ctx, cfg)
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()

	status, err := g.Status(ctx)
	if err != nil {
		log.Panic(err)
	}
	for _, n := range status.Nodes {
		fmt.Println(n.Addr)
	}

	servers[0].Kill()
	_, err = rwlock.New(g, "invoices").Lock(ctx)
	fmt.Println("locked without one primary:", err == nil)
	// Output:
	// embedded-0:6379 slot 15712
	// embedded-0:6379 slot 4789
	// embedded-0:6379 slot 10250
	// locked without one primary: true
}
