package once_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/quorate/quorate/internal/testkit/embedded"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/once"
)

func ExampleDo() {
	ctx := context.Background()
	nodes := embedded.NewCluster(3) // a real program lists its servers in Addrs, and needs no Dial
	cfg := node.Config{Addrs: nodes.Addrs(), Dial: nodes.Dial}
	check(node.Init(ctx, cfg)) // once, by whoever makes the nodes
	group, err := node.Connect(ctx, cfg)
	check(err)
	defer group.Close()

	for range 2 { // each call could be in a process of its own
		rate, err := once.Do(ctx, group, "rates/EUR", time.Hour, func(context.Context) ([]byte, error) {
			fmt.Println("asking the bank")
			return []byte("1.08"), nil
		})
		check(err)
		fmt.Printf("the rate is %s\n", rate)
	}
	// Output:
	// asking the bank
	// the rate is 1.08
	// the rate is 1.08
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
