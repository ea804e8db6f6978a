package node_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/alicebob/miniredis/v2"

	"github.com/quorate/quorate/node"
)

func ExampleConfig_assumeNoRollback() {
	// Like several hosted services, miniredis shows scripts no replication id.
	server, err := miniredis.Run()
	if err != nil {
		log.Panic(err)
	}
	defer server.Close()
	ctx := context.Background()
	cfg := node.Config{Addrs: []string{server.Addr()}}

	_, err = node.Connect(ctx, cfg)
	fmt.Println("refused:", errors.Is(err, node.ErrConfig))

	// This server has no replica and no snapshot, so it can only come back empty.
	cfg.AssumeNoRollback = true
	g, err := node.Connect(ctx, cfg)
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()
	fmt.Println("connected")
	// Output:
	// refused: true
	// connected
}
