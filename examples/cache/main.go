// Cache lets many readers want a value at once, and only one load it.
//
//	QUORATE_ADDRS=host1,host2,host3 go run ./examples/cache
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/once"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	group, err := node.Connect(ctx, node.Config{
		Addrs:  strings.Split(os.Getenv("QUORATE_ADDRS"), ","),
		Logger: slog.Default(), // says why, if the nodes make us wait
	})
	if err != nil {
		return err
	}
	defer group.Close()

	readers, ctx := errgroup.WithContext(ctx)
	for range 5 {
		readers.Go(func() error {
			// For a minute, every process gets this value. If the load fails, all who
			// waited for it get its error, and do not each try again.
			prices, err := once.Do(ctx, group, "cache/prices", time.Minute, loadPrices)
			if err == nil {
				fmt.Printf("read %s\n", prices)
			}
			return err
		})
	}
	return readers.Wait()
}

// loadPrices stands for a slow query.
func loadPrices(context.Context) ([]byte, error) {
	fmt.Println("refreshing prices")
	return []byte("today's prices"), nil
}
