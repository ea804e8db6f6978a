package rwlock_test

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

// connect returns a group on three nodes inside this process. A real program
// lists its servers in Addrs, and needs no Dial.
func connect(ctx context.Context) *node.Group {
	nodes := embedded.NewCluster(3)
	cfg := node.Config{Addrs: nodes.Addrs(), Dial: nodes.Dial, Identity: "web-1"}
	check(node.Init(ctx, cfg)) // once, by whoever makes the nodes; not at each start of a program
	group, err := node.Connect(ctx, cfg)
	check(err)
	return group
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	lease, err := rwlock.New(group, "config").Lock(ctx)
	check(err)
	// Work under lease.Context(), which ends if the lease is lost.
	fmt.Println("safe to write:", lease.Err() == nil)

	check(lease.Unlock(ctx))
	fmt.Println("safe to write:", lease.Err() == nil)
	// Output:
	// safe to write: true
	// safe to write: false
}

func ExampleRWLock_Do() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	err := rwlock.New(group, "migration").Do(ctx, func(ctx context.Context) error {
		// ctx ends if the lease is lost, so pass it to everything in here.
		fmt.Println("migrating")
		return ctx.Err()
	})
	fmt.Println("error:", err)
	// Output:
	// migrating
	// error: <nil>
}

func ExampleRWLock_RLock() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()
	config := rwlock.New(group, "config")

	first, err := config.RLock(ctx)
	check(err)
	second, err := config.RLock(ctx)
	check(err)
	fmt.Println("both read:", first.Err() == nil && second.Err() == nil)

	// A deadline bounds the wait.
	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	_, err = config.Lock(brief)
	fmt.Println("a writer times out:", errors.Is(err, context.DeadlineExceeded))

	check(first.Unlock(ctx))
	check(second.Unlock(ctx))
	// Output:
	// both read: true
	// a writer times out: true
}

func ExampleRWLock_TryLock() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()
	job := rwlock.New(group, "nightly-report")

	lease, err := job.TryLock(ctx)
	check(err)
	if _, err := job.TryLock(ctx); errors.Is(err, rwlock.ErrBusy) {
		fmt.Println("somebody else is running the job")
	}
	check(lease.Unlock(ctx))
	// Output: somebody else is running the job
}

func ExampleLease_Token() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	// The store refuses a token below the highest that it has seen.
	var highest uint64
	write := func(token uint64) (accepted bool) {
		highest = max(highest, token)
		return token == highest
	}

	var tokens []uint64
	for range 2 {
		lease, err := rwlock.New(group, "ledger").Lock(ctx)
		check(err)
		token, err := lease.Token(ctx)
		check(err)
		fmt.Println("the holder writes:", write(token))
		tokens = append(tokens, token)
		check(lease.Unlock(ctx))
	}
	fmt.Println("the first holder's late write:", write(tokens[0]))
	// Output:
	// the holder writes: true
	// the holder writes: true
	// the first holder's late write: false
}

func ExampleLease_Downgrade() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()
	cache := rwlock.New(group, "cache")

	lease, err := cache.Lock(ctx)
	check(err)
	fmt.Println("refreshing")
	check(lease.Downgrade(ctx)) // no writer can get in between

	check(cache.RDo(ctx, func(context.Context) error {
		fmt.Println("another reader joins")
		return nil
	}))
	check(lease.Unlock(ctx))
	// Output:
	// refreshing
	// another reader joins
}

func ExampleLease_TryUpgrade() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()
	cache := rwlock.New(group, "cache")

	mine, err := cache.RLock(ctx)
	check(err)
	other, err := cache.RLock(ctx)
	check(err)
	fmt.Println("busy beside another reader:", errors.Is(mine.TryUpgrade(ctx), rwlock.ErrBusy))

	check(other.Unlock(ctx))
	fmt.Println("upgraded when alone:", mine.TryUpgrade(ctx) == nil)
	check(mine.Unlock(ctx))
	// Output:
	// busy beside another reader: true
	// upgraded when alone: true
}

func ExampleWithWriteLease() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	// If this process dies, the next leader takes over within five seconds.
	lease, err := rwlock.New(group, "leader", rwlock.WithWriteLease(5*time.Second)).Lock(ctx)
	check(err)
	fmt.Println("ends within 5s unless renewed:", time.Until(lease.Deadline()) <= 5*time.Second)
	check(lease.Unlock(ctx))
	// Output: ends within 5s unless renewed: true
}

func ExampleWithMaxHold() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	job := rwlock.New(group, "export", rwlock.WithMaxHold(100*time.Millisecond))
	err := job.Do(ctx, func(ctx context.Context) error {
		<-ctx.Done() // work that would never finish
		return ctx.Err()
	})
	fmt.Println("lost:", errors.Is(err, rwlock.ErrLost))
	// Output: lost: true
}

func ExampleReentrant() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()
	account := rwlock.New(group, "account", rwlock.Reentrant())

	printBalance := func(ctx context.Context) error {
		return account.RDo(ctx, func(context.Context) error {
			fmt.Println("reading the balance")
			return nil
		})
	}
	check(account.Do(ctx, func(ctx context.Context) error {
		fmt.Println("depositing")
		return printBalance(ctx) // nests, because ctx comes from the lease
	}))
	// Output:
	// depositing
	// reading the balance
}

func ExampleFromContext() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	check(rwlock.New(group, "ledger").Do(ctx, func(ctx context.Context) error {
		lease, _ := rwlock.FromContext(ctx)
		token, err := lease.Token(ctx)
		fmt.Println("has a fencing token:", token > 0)
		return err
	}))
	// Output: has a fencing token: true
}

func ExampleRWLock_Inspect() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()
	deploy := rwlock.New(group, "deploy")
	lease, err := deploy.Lock(ctx)
	check(err)

	info, err := deploy.Inspect(ctx)
	check(err)
	for _, holder := range info.Holders {
		fmt.Println(holder.Identity, "holds it; writes:", holder.Write)
	}
	check(lease.Unlock(ctx))
	// Output: web-1 holds it; writes: true
}

func ExampleRWLock_Revoke() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()
	deploy := rwlock.New(group, "deploy")
	stuck, err := deploy.Lock(ctx)
	check(err)

	revoked, err := deploy.Revoke(ctx) // usually from another process
	check(err)
	fmt.Println("revoked:", revoked[0].Identity)

	// Nobody enters until the holder unlocks, or its lease runs out.
	<-stuck.Done()
	fmt.Println("lost:", errors.Is(stuck.Unlock(ctx), rwlock.ErrLost))
	// Output:
	// revoked: web-1
	// lost: true
}

func ExampleList() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close() // releases the leases
	for _, name := range []string{"report", "config"} {
		_, err := rwlock.New(group, name).RLock(ctx)
		check(err)
	}

	for info, err := range rwlock.List(ctx, group) {
		check(err)
		fmt.Println(info.Name, len(info.Holders))
	}
	// Output:
	// config 1
	// report 1
}

func ExampleWithLinger() {
	ctx := context.Background()
	group := connect(ctx)
	defer group.Close()

	// The routes are read for every request, and change a few times a day.
	routes := rwlock.New(group, "routes", rwlock.WithLinger(time.Minute))
	reads := 0
	for range 1000 { // only the first takes a round trip
		check(routes.RDo(ctx, func(context.Context) error {
			reads++
			return nil
		}))
	}

	// A writer, in any process, makes the group give the lock up.
	check(rwlock.New(group, "routes").Do(ctx, func(context.Context) error {
		fmt.Println("writing after", reads, "reads")
		return nil
	}))
	// Output: writing after 1000 reads
}
