// Command mutants shows that the tests can fail. It removes one rule at a time
// from a scratch copy of the shipped Go and Lua, and reports which test notices.
// It fails if none does.
//
//	go run ./internal/mutants [-only regexp] [-v]
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

func main() {
	only := flag.String("only", "", "try only the rules that match this `regexp`")
	verbose := flag.Bool("v", false, "print how each test failed")
	flag.Parse()
	if err := run(*only, *verbose); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run(only string, verbose bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	wanted, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	mutants := slices.DeleteFunc(catalog(), func(m mutant) bool { return !wanted.MatchString(m.rule) })
	if len(mutants) == 0 {
		return fmt.Errorf("no rule matches %q", only)
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("run this in quorate's checkout: %w", err)
	}
	return report(ctx, os.Stdout, strings.TrimSpace(string(root)), mutants, verbose)
}

// report tries the mutants, and prints their fates in order.
func report(ctx context.Context, out io.Writer, root string, mutants []mutant, verbose bool) error {
	began := time.Now()
	if err := control(ctx, root, mutants); err != nil {
		return err
	}
	type fate struct {
		trial
		err error
	}
	fates, queue, width := make([]chan fate, len(mutants)), make(chan int, len(mutants)), 0
	for i, m := range mutants {
		fates[i], width = make(chan fate, 1), max(width, len(m.rule))
		queue <- i
	}
	close(queue)
	var hunters sync.WaitGroup
	defer hunters.Wait()
	for range runtime.GOMAXPROCS(0) {
		hunters.Go(func() {
			for i := range queue {
				t, err := mutants[i].hunt(ctx, root)
				fates[i] <- fate{t, err}
			}
		})
	}

	caught := 0
	fmt.Fprintf(out, "%-*s  %s\n", width, "WITHOUT THE RULE", "THIS TEST FAILS")
	for i, m := range mutants {
		f := <-fates[i]
		if f.err != nil {
			fmt.Fprintf(out, "%-*s  NOT CAUGHT: %v\n", width, m.rule, f.err)
			continue
		}
		caught++
		fmt.Fprintf(out, "%-*s  %s: %s\n", width, m.rule, m.pkg, f.failed[0])
		if verbose {
			fmt.Fprintln(out, f.output)
		}
	}
	fmt.Fprintf(out, "\n%d of %d mutants caught in %v\n", caught, len(mutants), time.Since(began).Round(time.Second))
	if caught < len(mutants) {
		return fmt.Errorf("%d not caught", len(mutants)-caught)
	}
	return nil
}
