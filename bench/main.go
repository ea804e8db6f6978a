// Command bench measures quorate on real redis-server processes, which it starts
// on loopback, and prints the results as Markdown.
//
// A row races quorate against other locks and latches, checking each for
// correctness as it goes. A scenario puts a fleet's load on quorate alone, and
// compares it with a light one. The flag -rows chooses among both.
//
//	go run . -list
//	go run . -chart ratios.svg
//	go run . -rows lock-512 -contenders quorate -reps 1 -cpuprofile profiles
//	go run . -rows fleet-handoff -size 0.1 -duration 100ms
//
// etcd takes part if it is on the PATH, or QUORATE_ETCD names it.
//
// To add a row or a scenario, append it to rows or to scenarios in the init
// function of a new file, as rows_sharing.go and fleet_locks.go do.
//
// quorate's other features have ordinary Go benchmarks in this package:
//
//	go test -run '^$' -bench 'Token/nodes=3'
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
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

const defaultDuration = 500 * time.Millisecond

type options struct {
	rows        regexp.Regexp
	contenders  regexp.Regexp
	duration    time.Duration
	repetitions int
	nodes       int
	size        float64
	repeatAll   bool
	list        bool
	profiles    string // a folder
	chart       string // a file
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
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if encoded, ok := os.LookupEnv(scenarioVariable); ok {
		return serveScenario(ctx, encoded)
	}
	opts, err := parseFlags()
	if err != nil {
		return err
	}
	if opts.list {
		printList()
		return nil
	}
	if opts.profiles != "" {
		if err := os.MkdirAll(opts.profiles, 0o755); err != nil {
			return err
		}
	}

	signal.Ignore(syscall.SIGPIPE) // a closed pipe must not leave etcd running
	return benchmark(ctx, opts)
}

func benchmark(ctx context.Context, opts options) error {
	bed, err := startTestbed(ctx, opts.nodes, opts.contenders.MatchString(etcdName))
	defer bed.close()
	if err != nil {
		return err
	}
	races, err := bed.compare(ctx, opts)
	if err != nil {
		return err
	}
	outcomes, err := runScenarios(ctx, bed.direct.Etcd, opts)
	if err != nil {
		return err
	}
	if len(races)+len(outcomes) == 0 {
		return fmt.Errorf("no row matches %q: see -list", &opts.rows)
	}
	printRaces(os.Stdout, races, opts)
	printOutcomes(os.Stdout, outcomes, opts)
	printSetup(os.Stdout, bed.description, races, opts)
	if opts.chart != "" {
		if err := os.WriteFile(opts.chart, drawChart(races), 0o644); err != nil {
			return err
		}
	}
	return errors.Join(ourFailures(races), scenarioFailures(outcomes))
}

func parseFlags() (options, error) {
	var opts options
	everything := regexp.MustCompile("")
	flag.TextVar(&opts.rows, "rows", everything, "run only the rows that match this `regexp`")
	flag.TextVar(&opts.contenders, "contenders", everything, "run only the contenders that match this `regexp`")
	flag.DurationVar(&opts.duration, "duration", defaultDuration,
		"length of a trial; rows with long waits, and fleet rows, take a multiple")
	flag.IntVar(&opts.nodes, "nodes", 3, "number of Redis nodes, such as 1, 3 or 5")
	flag.Float64Var(&opts.size, "size", 1, "`factor` on the fleet rows' numbers of groups, names and leases")
	flag.IntVar(&opts.repetitions, "reps", 3, "repetitions to take the median of")
	flag.BoolVar(&opts.repeatAll, "repeat-all", false,
		"repeat every contender, not only those that a ratio may depend on")
	flag.StringVar(&opts.profiles, "cpuprofile", "", "write CPU profiles of quorate's runs into this `folder`")
	flag.StringVar(&opts.chart, "chart", "", "write an SVG chart of the ratios to this `file`")
	flag.BoolVar(&opts.list, "list", false, "list the rows and the contenders")
	flag.Parse()
	if flag.NArg() > 0 {
		return opts, errors.New("give only flags: see -help")
	}
	lowest := min(opts.duration.Seconds(), float64(opts.repetitions), float64(opts.nodes), opts.size)
	if lowest <= 0 {
		return opts, errors.New("-duration, -reps, -nodes and -size must be above zero")
	}
	return opts, nil
}

func printList() {
	const line = "  %-30s%s\n"
	fmt.Println("Rows:")
	for _, r := range rows {
		fmt.Printf(line, r.name, r.about)
	}
	for _, s := range scenarios {
		fmt.Printf(line, s.name, s.about)
	}
	fmt.Println("Contenders:")
	var all []contender
	for _, r := range rows {
		all = append(all, r.contenders...)
	}
	for _, c := range distinct(all) {
		fmt.Printf(line, c.name, c.about)
	}
}
