package node_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func ExampleConfig_waitForQuorum() {
	servers := embedded.NewCluster(1)
	defer servers.Close()
	servers[0].Kill()
	time.AfterFunc(50*time.Millisecond, servers[0].RestartEmpty) // it starts after the service

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	g, err := node.Connect(ctx, node.Config{Addrs: servers.Addrs(), Dial: servers.Dial, WaitForQuorum: true})
	if err != nil {
		log.Panic(err)
	}
	defer g.Close()
	fmt.Println("connected")
	// Output: connected
}

func ExampleGroup_Ready() {
	servers := embedded.NewCluster(3)
	defer servers.Close()
	ctx := context.Background()
	cfg := node.Config{Addrs: servers.Addrs(), Dial: servers.Dial}
	declare(ctx, cfg)
	servers[0].Kill() // two of three are enough
	g, err := node.Connect(ctx, cfg)
	if err != nil {
		log.Panic(err)
	}

	fmt.Println("ready:", g.Ready() == nil)
	_ = g.Close()
	fmt.Println("closed:", errors.Is(g.Ready(), node.ErrClosed))
	// Output:
	// ready: true
	// closed: true
}

func ExampleGroup_Shutdown() {
	servers := embedded.NewCluster(3)
	defer servers.Close()
	ctx := context.Background()
	cfg := node.Config{Addrs: servers.Addrs(), Dial: servers.Dial}
	declare(ctx, cfg)
	g, err := node.Connect(ctx, cfg)
	if err != nil {
		log.Panic(err)
	}

	lease, err := rwlock.New(g, "invoices").Lock(ctx)
	if err != nil {
		log.Panic(err)
	}
	go func() {
		defer lease.Unlock(ctx) //nolint:errcheck // the work is done by then
		time.Sleep(50 * time.Millisecond)
		fmt.Println("finished under the lock:", lease.Err() == nil)
	}()

	// On SIGTERM. Give it less time than the orchestrator gives the process.
	stopping, cancel := context.WithTimeout(ctx, 25*time.Second)
	defer cancel()
	fmt.Println("shut down:", g.Shutdown(stopping))
	// Output:
	// finished under the lock: true
	// shut down: <nil>
}
