package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/quorate/internal/job"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/once"
	"github.com/quorate/quorate/rwlock"
)

// The codes are those of flock(1), sysexits.h and the shell.
const (
	exitBusy      = 1
	exitUsage     = 64
	exitLatch     = 65
	exitNoQuorum  = 69
	exitOther     = 70
	exitLost      = 75
	exitConfig    = 78
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignal    = 128
)

// exitCodes is in order of precedence: a lease that was lost for want of a
// quorum is lost, and a wait that timed out without one is not merely busy.
var exitCodes = []struct {
	code   int
	causes []error
}{
	{code: exitLost, causes: []error{rwlock.ErrLost}},
	{code: exitConfig, causes: []error{node.ErrConfig}},
	{code: exitLatch, causes: []error{
		latch.ErrNotFound, latch.ErrCountMismatch, latch.ErrUnknownID, latch.ErrExpired,
		latch.ErrReset, latch.ErrAborted, latch.ErrDeleted, latch.ErrDeadline, once.ErrFailed,
	}},
	{code: exitNoQuorum, causes: []error{node.ErrNoQuorum}},
	{code: exitBusy, causes: []error{rwlock.ErrBusy, context.DeadlineExceeded}},
}

// fieldsAsFlags turns the library's advice to programmers into advice for us.
var fieldsAsFlags = strings.NewReplacer(
	"Config.Addrs", "--addrs",
	"Config lists", "--addrs lists",
	" Addrs[", " --addrs[",
	"Config.Lease", "--lease",
	"Config.Shards", "--shards",
	"the same Shards", "the same --shards",
	"Config.Identity", "--identity",
	"Config.Namespace", "--namespace",
	"another Namespace", "another --namespace",
)

// credentials finds the user and password of an address that a usage error
// echoes, because it was typed in the wrong place.
var credentials = regexp.MustCompile(`(://|[^\s"=:]*:\S).*@`)

// passwordSetting does the same for other libraries' connection strings.
var passwordSetting = regexp.MustCompile(`(?i)((?:pass|password|pwd|auth)\s*=).*`)

// An exitError ends the program with a code, silently if it has no cause.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

// An interruption ends the program on account of a signal.
type interruption struct {
	signal         syscall.Signal
	takenByCommand bool // so whoever started us has not had it
}

func (interruption) Error() string { return "" }

func usagef(format string, args ...any) error {
	return exitError{code: exitUsage, cause: fmt.Errorf(format, args...)}
}

func configf(format string, args ...any) error {
	return exitError{code: exitConfig, cause: fmt.Errorf(format, args...)}
}

// hasExitCode reports whether err stands whatever signal came meanwhile.
func hasExitCode(err error) bool {
	explicit := errors.As(err, new(exitError)) || errors.As(err, new(interruption))
	return explicit || errors.Is(err, rwlock.ErrLost)
}

func exitCode(err error) int {
	if err == nil {
		return 0
	}
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	if e, ok := errors.AsType[interruption](err); ok {
		return exitSignal + int(e.signal)
	}
	if e, ok := errors.AsType[*job.StartError](err); ok {
		if e.NotFound() {
			return exitNotFound
		}
		return exitCannotRun
	}
	for _, mapping := range exitCodes {
		for _, cause := range mapping.causes {
			if errors.Is(err, cause) {
				return mapping.code
			}
		}
	}
	return exitOther
}

// exit says what went wrong with cmd, if anything, and ends the program.
func exit(cmd *cobra.Command, err error) {
	code := exitCode(err)
	if errorText(err) != "" {
		notef("%s", exitMessage(err, code))
		if code == exitUsage {
			fmt.Fprintf(os.Stderr, "Try '%s --help'.\n", cmd.CommandPath())
		}
	}
	e, interrupted := errors.AsType[interruption](err)
	if interrupted && e.signal == syscall.SIGINT {
		job.DieOfInterrupt(e.takenByCommand)
	}
	os.Exit(code)
}

// exitMessage words err for a user of the command, and leaves passwords out.
func exitMessage(err error, code int) string {
	switch code {
	case exitConfig:
		return fieldsAsFlags.Replace(err.Error())
	case exitNoQuorum:
		return nodeErrorText(err)
	case exitUsage:
		message := credentials.ReplaceAllString(err.Error(), "...@")
		return passwordSetting.ReplaceAllString(message, "$1...")
	}
	return err.Error()
}
