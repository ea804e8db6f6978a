// Command bench measures quorate on real redis-server processes, which it starts
// on loopback, and prints the results as Markdown.
//
// It races quorate against other locks and latches, checking each for
// correctness as it goes. With -wide it times quorate's other features instead.
//
//	go run . -list
//	go run . -chart ratios.svg
//	go run . -rows lock-512 -contenders quorate -reps 1 -cpuprofile profiles
//	go run . -wide -rows token -nodes 3
//
// etcd takes part if it is on the PATH, or after
//
//	micromamba create -y -p ./.etcd -c conda-forge etcd
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

type options struct {
	rows, contenders, nodes regexp.Regexp
	duration                time.Duration
	repetitions             int
	repeatAll, wide, list   bool
	profiles, chart         string
}

func main() {
	log.SetFlags(log.Ltime)
	logging.Disable() // go-redis reports every failed dial
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if encoded, ok := os.LookupEnv(trialVariable); ok {
		return serveTrial(context.Background(), encoded)
	}
	var opts options
	everything := regexp.MustCompile("")
	flag.TextVar(&opts.rows, "rows", everything, "run only the rows that match this `regexp`")
	flag.TextVar(&opts.contenders, "contenders", everything, "run only the contenders that match this `regexp`")
	flag.DurationVar(&opts.duration, "duration", 500*time.Millisecond, "length of a trial; rows with long waits take a multiple")
	flag.IntVar(&opts.repetitions, "reps", 3, "repetitions to take the median of")
	flag.BoolVar(&opts.repeatAll, "repeat-all", false, "repeat every contender, not only those that a ratio may depend on")
	flag.StringVar(&opts.profiles, "cpuprofile", "", "write CPU profiles of quorate's runs into this `folder`")
	flag.StringVar(&opts.chart, "chart", "", "write an SVG chart of the ratios to this `file`")
	flag.BoolVar(&opts.wide, "wide", false, "time the other features, at two sizes, on 1, 3 and 5 nodes")
	flag.TextVar(&opts.nodes, "nodes", everything, "with -wide, only the numbers of nodes that match this `regexp`")
	flag.BoolVar(&opts.list, "list", false, "list the rows and the contenders")
	flag.Parse()
	if flag.NArg() > 0 || opts.duration <= 0 || opts.repetitions < 1 {
		return errors.New("give only flags, with -duration and -reps above zero: see -help")
	}
	if opts.profiles != "" {
		if err := os.MkdirAll(opts.profiles, 0o755); err != nil {
			return err
		}
	}

	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not leave etcd running
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	switch {
	case opts.list:
		printList()
		return nil
	case opts.wide:
		return goWide(ctx, opts)
	default:
		return compare(ctx, opts)
	}
}

func printList() {
	const line = "  %-26s%s\n"
	fmt.Println("Rows:")
	for _, r := range rows {
		fmt.Printf(line, r.name, r.about)
	}
	fmt.Println("Contenders:")
	for _, c := range slices.Concat(lockContenders, readerContenders[1:], latchContenders[1:]) {
		fmt.Printf(line, c.name, c.about)
	}
	fmt.Println("Rows of -wide:")
	for _, f := range features {
		fmt.Printf(line, f.name, f.about)
	}
}
