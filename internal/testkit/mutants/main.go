// Command mutants shows that the tests can fail. It removes one rule at a time
// from a scratch copy of the shipped Go and Lua, and reports which written test
// notices, and whether the random search alone does. It fails if the test does
// not, or if the search misses a vital rule. See docs/testing.md.
//
//	go run ./internal/testkit/mutants [-only regexp] [-written] [-build] [-v]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
)

var (
	only      = flag.String("only", "", "try only the mutants whose id matches this `regexp`")
	buildOnly = flag.Bool("build", false, "print each mutant's changes and check that it builds, but run no test")
	noSearch  = flag.Bool("written", false, "run only the written tests, of the mutants that have any")
	verbose   = flag.Bool("v", false, "print how each test failed")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "mutants:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	mutants := slices.DeleteFunc(catalog(), func(m mutant) bool { return !wanted.MatchString(m.id) })
	if len(mutants) == 0 {
		return fmt.Errorf("no mutant's id matches %q", *only)
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return fmt.Errorf("run this in quorate's checkout: %w", err)
	}
	repo, err := scan(strings.TrimSpace(string(root)))
	if err != nil {
		return err
	}
	if *buildOnly {
		return reportBuilds(ctx, os.Stdout, repo, mutants)
	}
	if *noSearch {
		mutants = withoutSearch(repo, mutants)
	}
	return reportTrials(ctx, os.Stdout, repo, mutants, *verbose)
}

// withoutSearch returns the mutants that have a written test, as ones that need no search.
func withoutSearch(repo *repository, mutants []mutant) []mutant {
	mutants = slices.DeleteFunc(mutants, func(m mutant) bool { return len(repo.checks[m.id]) == 0 })
	for i := range mutants {
		mutants[i].properties = nil
		mutants[i].vital = false
	}
	return mutants
}
