package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// A scenario is a row that runs once, on nodes and in a process of its own, and
// reports figures of its own choosing.
type scenario struct {
	name   string
	about  string
	groups int           // about how many it connects at full size
	lease  time.Duration // zero for the default
	run    func(context.Context, *fleet) error
}

var scenarios []scenario

const (
	scenarioVariable = "QUORATE_BENCH_SCENARIO"
	// scenarioTimeout ends a scenario that has collapsed. It holds at the default duration and below.
	scenarioTimeout = 2 * time.Minute
)

// A scenarioJob is what a scenario's process reads from scenarioVariable. It writes an outcome.
type scenarioJob struct {
	Name     string
	Nodes    int
	Size     float64
	Duration time.Duration
	Etcd     string // its address, if there is one
	Profile  string // a file for the CPU profile, if one is wanted
}

// An outcome is a scenario's lines of the report.
type outcome struct {
	Name    string
	Nodes   int
	Figures [][]string
	Phases  [][]string
	Failure string
}

func runScenarios(ctx context.Context, etcdAddr string, opts options) ([]outcome, error) {
	var outcomes []outcome
	for _, s := range scenarios {
		if !opts.rows.MatchString(s.name) {
			continue
		}
		log.Print(s.name)
		job := scenarioJob{Name: s.name, Nodes: opts.nodes, Size: opts.size, Duration: opts.duration, Etcd: etcdAddr}
		if opts.profiles != "" {
			job.Profile = filepath.Join(opts.profiles, s.name+".pprof")
		}
		finished, err := job.runInChild(ctx)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			finished = outcome{Name: s.name, Nodes: opts.nodes, Failure: "it did not finish: " + err.Error()}
		}
		outcomes = append(outcomes, finished)
	}
	return outcomes, nil
}

func (job scenarioJob) runInChild(ctx context.Context) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, max(scenarioTimeout, job.scaleTime(scenarioTimeout)))
	defer cancel()
	child, err := childProcess(ctx, scenarioVariable, job)
	if err != nil {
		return outcome{}, err
	}
	// The signal lets it stop its nodes, and report what it has.
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) }
	child.WaitDelay = trialGrace
	output, runErr := child.Output()
	var finished outcome
	if err := json.Unmarshal(output, &finished); err != nil {
		return outcome{}, errors.Join(runErr, err)
	}
	return finished, nil
}

// scale applies -size to a count.
func (job scenarioJob) scale(count int) int { return max(int(float64(count)*job.Size), 1) }

// scaleTime applies -duration to a time.
func (job scenarioJob) scaleTime(d time.Duration) time.Duration {
	return time.Duration(float64(d) * float64(job.Duration) / float64(defaultDuration))
}

func serveScenario(ctx context.Context, encoded string) error {
	var job scenarioJob
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	if job.Profile != "" {
		stopProfile, err := startProfile(job.Profile)
		if err != nil {
			return err
		}
		defer stopProfile()
	}
	s := scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == job.Name })]
	f, err := startFleet(ctx, s, job)
	defer f.nodes.close()
	if err == nil {
		err = s.run(ctx, f)
		err = errors.Join(err, f.reportHealth(context.WithoutCancel(ctx)))
	}
	if err != nil {
		f.outcome.Failure = err.Error()
	}
	return json.NewEncoder(os.Stdout).Encode(f.outcome)
}

func printOutcomes(out io.Writer, outcomes []outcome, opts options) {
	if len(outcomes) == 0 {
		return
	}
	fmt.Fprintf(out, "\n## Fleet\n\nOne run of each, at %g times the full size. "+
		"A row whose connections exceed the limit on open files has one node.\n\n", opts.size)
	printHeader(out, "Row", "Nodes", "Figure", "Measured", "Target", "Met")
	for _, o := range outcomes {
		for _, cells := range o.Figures {
			printCells(out, append([]string{o.Name, fmt.Sprint(o.Nodes)}, cells...)...)
		}
		if o.Failure != "" {
			printCells(out, o.Name, fmt.Sprint(o.Nodes), fmt.Sprintf("**failed**: %.300s", o.Failure), "", "", "**no**")
		}
	}
	fmt.Fprint(out, "\n### What each phase cost\n\nThe nodes' figures are the mean for one node.\n\n")
	printHeader(out, append([]string{"Row"}, phaseTitles...)...)
	for _, o := range outcomes {
		for _, cells := range o.Phases {
			printCells(out, append([]string{o.Name}, cells...)...)
		}
	}
}

func scenarioFailures(outcomes []outcome) error {
	var errs []error
	for _, o := range outcomes {
		if o.Failure != "" {
			errs = append(errs, fmt.Errorf("%s: %s", o.Name, o.Failure))
		}
	}
	return errors.Join(errs...)
}
