package semaphore_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/semaphore"
	"github.com/quorate/quorate/rwlock"
)

func Example() {
	ctx := context.Background()
	nodes := embedded.NewCluster(3) // a real program lists its servers in Addrs, and needs no Dial
	cfg := node.Config{Addrs: nodes.Addrs(), Dial: nodes.Dial}
	check(node.Init(ctx, cfg)) // once, by whoever makes the nodes
	group, err := node.Connect(ctx, cfg)
	check(err)
	defer group.Close()

	exports := semaphore.New(group, "exports", 2) // two at a time, among all processes
	first, err := exports.Acquire(ctx)
	check(err)
	defer first.Unlock(ctx) //nolint:errcheck // the example is over

	check(exports.Do(ctx, func(ctx context.Context) error {
		fmt.Println("the second export runs")
		_, err := exports.TryAcquire(ctx)
		fmt.Println("a third must wait:", errors.Is(err, rwlock.ErrBusy))
		return nil
	}))
	// Output:
	// the second export runs
	// a third must wait: true
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
