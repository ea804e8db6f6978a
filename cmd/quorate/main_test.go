//go:build unix

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"
)

// binary is the built command, which the tests run as a user would.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "quorate-command")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	finish := func(code int) {
		_ = os.RemoveAll(dir)
		os.Exit(code)
	}
	binary = filepath.Join(dir, "quorate")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "go build: %v\n%s", err, out)
		finish(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(finish))
}
