package election_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/election"
)

func Example() {
	ctx := context.Background()
	nodes := embedded.NewCluster(3) // a real program lists its servers in Addrs, and needs no Dial
	cfg := node.Config{Addrs: nodes.Addrs(), Dial: nodes.Dial}
	check(node.Init(ctx, cfg)) // once, by whoever makes the nodes
	group, err := node.Connect(ctx, cfg)
	check(err)
	defer group.Close()

	scheduler := election.New(group, "scheduler")
	check(scheduler.Lead(ctx, "10.0.0.7:8080", func(ctx context.Context) error {
		// This process leads until ctx ends. Any process can follow who does:
		for leader, err := range scheduler.Observe(ctx) {
			check(err)
			fmt.Println("the leader is at", leader.Value)
			break
		}
		return nil
	}))

	_, err = scheduler.Leader(ctx)
	fmt.Println("it has resigned:", errors.Is(err, election.ErrNoLeader))
	// Output:
	// the leader is at 10.0.0.7:8080
	// it has resigned: true
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
