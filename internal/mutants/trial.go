package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

var errSurvived = errors.New("survived: a test is missing, or the rule is needless")

// A trial is the result of one run of go test.
type trial struct {
	passed, failed []string
	output         string
}

// run tests the mutant. Without edits, it tests the library as it is.
func (m mutant) run(ctx context.Context, root string) (trial, error) {
	scratch, err := os.MkdirTemp("", "quorate-mutant-")
	if err != nil {
		return trial{}, err
	}
	defer os.RemoveAll(scratch)
	overlay, err := m.writeOverlay(root, scratch)
	if err != nil {
		return trial{}, err
	}
	cmd := exec.CommandContext(ctx, "go", "test", "-json", "-overlay", overlay, "-count=1", "-failfast", "-vet=off", "-timeout=1m",
		"-gcflags=./...=-N -l", // compiling takes far longer than the tests
		"-run", "^("+strings.Join(m.tests, "|")+")$", "./"+m.pkg)
	// A fixed seed makes the verdict repeatable, and nobody needs a mutant's failure shrunk or saved.
	cmd.Dir, cmd.Env = root, append(os.Environ(), "RAPID_SEED=1", "RAPID_SHRINKTIME=1ms", "RAPID_NOFAILFILE=true")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	events, exit := cmd.Output()
	t, err := readTrial(events)
	if err == nil && exit != nil && len(t.failed) == 0 {
		err = fmt.Errorf("go test gave no verdict: %w\n%s%s", exit, &stderr, t.output)
	}
	return t, err
}

func readTrial(events []byte) (t trial, _ error) {
	var output strings.Builder
	for line := range bytes.Lines(events) {
		var event struct{ Action, Test, Output string }
		if err := json.Unmarshal(line, &event); err != nil {
			return t, fmt.Errorf("reading go test's output: %w", err)
		}
		output.WriteString(event.Output)
		switch {
		case event.Test == "":
		case event.Action == "pass":
			t.passed = append(t.passed, event.Test)
		case event.Action == "fail":
			t.failed = append(t.failed, event.Test)
		}
	}
	t.output = output.String()
	return t, nil
}

// hunt returns the trial in which a test caught the mutant. One that does not
// build, or that only hangs, has not been caught.
func (m mutant) hunt(ctx context.Context, root string) (trial, error) {
	t, err := m.run(ctx, root)
	if err == nil && len(t.failed) == 0 {
		err = errSurvived
	}
	return t, err
}

// control makes sure that the mutants' tests pass on the library as it is.
// Otherwise their failing would prove nothing.
func control(ctx context.Context, root string, mutants []mutant) error {
	tests := map[string][]string{}
	for _, m := range mutants {
		tests[m.pkg] = append(tests[m.pkg], m.tests...)
	}
	for pkg, names := range tests {
		t, err := mutant{pkg: pkg, tests: names}.run(ctx, root)
		if err != nil {
			return err
		}
		for _, name := range names {
			if !slices.Contains(t.passed, name) {
				return fmt.Errorf("%s does not pass in %s, even with every rule in place:\n%s", name, pkg, t.output)
			}
		}
	}
	return nil
}
