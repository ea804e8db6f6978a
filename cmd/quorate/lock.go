package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/cmd/quorate/internal/job"
	"github.com/quorate/quorate/rwlock"
)

const (
	tokenVariable = "QUORATE_TOKEN"
	// finalRequestTimeout bounds what is asked of the nodes once the outcome is known.
	finalRequestTimeout = 2 * time.Second
)

// A lockRun is one invocation of "quorate lock".
type lockRun struct {
	waitFlags
	shared        bool
	nonblock      bool
	leaveChildren bool
	verbose       bool
	script        string
	unlock        bool // flock's, and refused
	noFork        bool // likewise

	name string
	argv []string
}

func lockCommand(s *settings) *cobra.Command {
	var r lockRun
	cmd := &cobra.Command{
		Use:   "lock [-s] [-n] [-w TIME] [-E CODE] NAME -- COMMAND...",
		Short: "Run a command while holding a lock",
		Long: `Run a command while holding a lock, like flock(1) across machines.

The command gets standard input, signals and the terminal. Under an exclusive
lock, QUORATE_TOKEN is a number that rises from each holder to the next.

The command and its children do not run on without the lock. If the lease is
revoked, or cannot be renewed and a third of it remains, they get TERM, and KILL
before it ends; the exit code is then 75. Children that outlast the command are
ended too, unless -o is given.

Nodes that are new or have lost data grant no lock for one lease. That quarantine
is waited out, also with -n, unless -w ends first.`,
		Example: `  quorate lock deploy -- ./deploy.sh
  quorate lock -n -E 0 nightly -- ./report.sh    # from cron: skip if it is running
  quorate lock -s -w 30 config -- cat app.conf   # share with other readers
  quorate lock db -c 'migrate --fence "$QUORATE_TOKEN"'`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction:     completeLock(s, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.parse(cmd, args); err != nil {
				return err
			}
			help, _ := cmd.Flags().GetBool("help")
			if help {
				return cmd.Help()
			}
			ctx := cmd.Context()
			return s.withSessionWithin(ctx, &r.timeout, func(c *session) error { return r.run(ctx, c) })
		},
		Version: version(),
	}
	r.defineFlags(cmd.Flags())
	return cmd
}

func (r *lockRun) defineFlags(flags *pflag.FlagSet) {
	flags.SetInterspersed(false) // the command's own flags are not ours
	r.addTo(flags)
	flags.BoolVarP(&r.shared, "shared", "s", false, "take a shared (read) lock")
	exclusive := func(value string) error { // the last of -s and -x wins
		on, err := strconv.ParseBool(value)
		r.shared = !on
		return err
	}
	flags.BoolFuncP("exclusive", "x", "take an exclusive (write) lock, the default (also -e)", exclusive)
	flags.BoolFuncP("e", "e", "", exclusive)
	flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "give up if the lock is busy (also --nb)")
	addAliases(flags, "nonblock", "nb", "nonblocking")
	flags.StringVarP(&r.script, "command", "c", "", "run `SCRIPT` in the shell")
	flags.BoolVarP(&r.leaveChildren, "close", "o", false, "let children outlast the command, without the lock")
	flags.BoolVar(&r.verbose, "verbose", false, "say how the wait ended, also in a pipe")
	flags.BoolP("version", "V", false, "print the version")
	flags.BoolVarP(&r.unlock, "unlock", "u", false, "")
	flags.BoolVarP(&r.noFork, "no-fork", "F", false, "")
	for _, name := range []string{"e", "unlock", "no-fork"} {
		flags.Lookup(name).Hidden = true
	}
}

// parse takes flags on both sides of NAME, up to "--" or the command.
func (r *lockRun) parse(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		if err := cmd.Flags().Parse(args[1:]); err != nil {
			return usagef("%w", err)
		}
		r.name = args[0]
		r.argv = cmd.Flags().Args()
	}
	hasScript := cmd.Flags().Changed("command")
	switch {
	case cmd.Flags().Changed("help"):
		return nil
	case r.unlock:
		return usagef("-u has no file descriptor to unlock: a lock ends with its command, or by 'quorate revoke'")
	case r.noFork:
		return usagef("-F cannot work: quorate must stay to renew the lease")
	case len(args) == 0:
		return usagef("missing NAME")
	case hasScript && len(r.argv) > 0:
		return usagef("-c takes one argument; quote the script")
	case hasScript:
		r.argv = job.Shell(r.script)
	case len(r.argv) == 0:
		return usagef("missing COMMAND: write %s NAME -- COMMAND", cmd.CommandPath())
	}
	return checkLength("NAME", r.name)
}

func (r *lockRun) run(ctx context.Context, c *session) error {
	lock := rwlock.New(c.group, r.name)
	command := job.New()
	asked := time.Now()
	stopExplaining := c.explainWaits(ctx, lockProbe(r.name))
	defer stopExplaining()
	lease, err := r.acquire(ctx, c, lock)
	if err != nil {
		return r.explainFailure(ctx, lock, err)
	}
	if r.verbose {
		notef("got %s after %s", r.name, formatSeconds(time.Since(asked).Seconds()))
	}
	env, err := r.environment(ctx, lease)
	stopExplaining()
	if err == nil {
		watch := supervisor{job: command, lease: lease, ttl: c.group.Lease(), leaveChildren: r.leaveChildren}
		err = watch.run(r.argv, env)
	}
	command.Close()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalRequestTimeout)
	defer cancel()
	// A loss that shows only now came after the command's end, so its outcome stands.
	unlockErr := lease.Unlock(ctx)
	lost := errors.Is(err, rwlock.ErrLost) || errors.Is(unlockErr, rwlock.ErrLost)
	if unlockErr != nil && !lost {
		notef("%s stays locked for up to %s: %v", r.name, formatDuration(c.group.Lease()), unlockErr)
	}
	return err
}

func (r *lockRun) acquire(ctx context.Context, c *session, lock *rwlock.RWLock) (*rwlock.Lease, error) {
	try := lock.TryLock
	wait := lock.Lock
	if r.shared {
		try = lock.TryRLock
		wait = lock.RLock
	}
	zeroTimeout := r.timeout.set && r.timeout.Duration == 0
	if r.nonblock || zeroTimeout {
		return outlastQuarantine(ctx, c, r.timeout, try)
	}
	waiting, cancel := r.timeout.bound(ctx)
	defer cancel()
	stopProgress := showProgress(waiting, func(ctx context.Context) string {
		return fmt.Sprintf("waiting for %s: %s", r.name, describeHolders(ctx, lock))
	})
	defer stopProgress()
	lease, err := wait(waiting)
	if !r.timeout.endedShortWait(err) {
		return lease, err
	}
	asking, cancel := context.WithTimeout(ctx, finalRequestTimeout)
	defer cancel()
	return try(asking)
}

// explainFailure keeps a busy lock quiet in a pipe, as flock does: from cron,
// every line is a mail.
func (r *lockRun) explainFailure(ctx context.Context, lock *rwlock.RWLock, err error) error {
	if exitCode(err) != exitBusy {
		return err
	}
	if !r.verbose && !isTerminal(os.Stderr) {
		return r.giveUp(nil)
	}
	ctx, cancel := context.WithTimeout(ctx, finalRequestTimeout)
	defer cancel()
	return r.giveUp(fmt.Errorf("%s is busy: %s", r.name, describeHolders(ctx, lock)))
}

// environment returns the command's, in which the token of an outer lock must
// not pass for this one's.
func (r *lockRun) environment(ctx context.Context, lease *rwlock.Lease) ([]string, error) {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, tokenVariable+"=")
	})
	if !r.shared {
		token, err := lease.Token(ctx)
		if err != nil {
			return nil, err
		}
		env = append(env, fmt.Sprintf("%s=%d", tokenVariable, token))
	}
	return env, ctx.Err()
}

func describeHolders(ctx context.Context, lock *rwlock.RWLock) string {
	info, err := lock.Inspect(ctx)
	if err != nil {
		return nodeErrorText(err)
	}
	return newLockReport(info).summary()
}
