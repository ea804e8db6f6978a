// Gocron runs the jobs of github.com/go-co-op/gocron on one host at a time: through its
// Locker, any host takes a tick, and through its Elector, the leader takes them all.
// Start several, and stop them with Ctrl-C. It is a module of its own.
//
//	cd examples/gocron && QUORATE_ADDRS=host1,host2,host3 go run .
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorate/quorate/node"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	addrs := strings.Split(os.Getenv("QUORATE_ADDRS"), ",")
	group, err := node.Connect(ctx, node.Config{Addrs: addrs, Logger: slog.Default()})
	check(err)
	defer group.Close()

	anyHost := schedule("report", gocron.WithDistributedLocker(locker{group: group, period: period}))
	leaderOnly := startElector(group, "scheduler")
	defer leaderOnly.Close()
	oneHost := schedule("clean-up", gocron.WithDistributedElector(leaderOnly))

	<-ctx.Done()
	check(anyHost.Shutdown())
	check(oneHost.Shutdown())
}

const (
	crontab = "*/2 * * * * *"
	period  = 2 * time.Second // of crontab
)

func schedule(job string, option gocron.SchedulerOption) gocron.Scheduler {
	scheduler, err := gocron.NewScheduler(option)
	check(err)
	task := gocron.NewTask(func() { fmt.Println(time.Now().Format(time.TimeOnly), job) })
	_, err = scheduler.NewJob(gocron.CronJob(crontab, true), task, gocron.WithName(job))
	check(err)
	scheduler.Start()
	return scheduler
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
