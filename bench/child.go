package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
)

// childProcess prepares another run of this program, which finds its job in an environment variable.
func childProcess[Job any](ctx context.Context, variable string, job Job) (*exec.Cmd, error) {
	self, selfErr := os.Executable()
	encoded, encodeErr := json.Marshal(job)
	child := exec.CommandContext(ctx, self)
	child.Env = append(os.Environ(), variable+"="+string(encoded))
	child.Stderr = os.Stderr
	return child, errors.Join(selfErr, encodeErr)
}
