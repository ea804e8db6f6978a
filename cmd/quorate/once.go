package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/quorate/internal/job"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/once"
	"github.com/quorate/quorate/rwlock"
)

// A onceRun is one invocation of "quorate once". It reads and runs its command as "quorate lock" does.
type onceRun struct {
	lock lockRun
	keep time.Duration
}

func onceCommand(s *settings) *cobra.Command {
	var r onceRun
	var keep string
	cmd := &cobra.Command{
		Use:   "once --keep TIME [-w TIME] [-E CODE] NAME -- COMMAND...",
		Short: "Run a command on only one of several machines",
		Long: `Run a command, unless it has succeeded under this name within --keep.

One caller runs it while the others wait. After a success they, and later callers,
run nothing, print nothing and exit with 0. After a failure the waiters exit with
65, and the next caller runs it again.

If the runner dies or loses its lease, a waiter takes over, so the command can run
twice. It is supervised as by "quorate lock", and QUORATE_TOKEN can fence it.

To forget a success, run "quorate latch delete --scope once NAME".`,
		Example: `  quorate once --keep 30m report -- ./report.sh    # hourly, from cron on every host
  quorate once --keep forever schema/42 -- ./migrate.sh`,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.lock.parse(cmd, args); err != nil {
				return err
			}
			help, _ := cmd.Flags().GetBool("help")
			if help {
				return cmd.Help()
			}
			if keep == "" {
				return usagef("missing --keep: say for how long a success counts, such as 30m or forever")
			}
			var err error
			r.keep, err = parseTTL("--keep", keep)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			return s.withSessionWithin(ctx, &r.lock.timeout, func(c *session) error { return r.run(ctx, c) })
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // the command's own flags are not ours
	flags.StringVar(&keep, "keep", "", "count a success for `TIME` from its end, or forever")
	r.lock.addTo(flags)
	flags.StringVarP(&r.lock.script, "command", "c", "", "run `SCRIPT` in the shell")
	flags.BoolVarP(&r.lock.leaveChildren, "close", "o", false, "let children outlast the command")
	return cmd
}

func (r *onceRun) run(ctx context.Context, c *session) error {
	calling, stopCalling := context.WithCancel(ctx)
	defer stopCalling()
	stopTimeout := r.limitWait(stopCalling)
	defer stopTimeout()
	stopExplaining := c.explainWaits(ctx, lockProbe(r.lock.name))
	defer stopExplaining()

	var ran bool
	var commandErr error
	_, err := once.Do(calling, c.group, r.lock.name, r.keep, func(working context.Context) ([]byte, error) {
		stopTimeout()
		stopExplaining()
		if err := calling.Err(); err != nil {
			return nil, err
		}
		ran = true
		commandErr = r.supervise(working, c)
		_, interrupted := errors.AsType[interruption](commandErr) // at a terminal, only the command gets Ctrl-C
		if interrupted || errors.Is(commandErr, rwlock.ErrLost) {
			stopCalling() // the command has not failed, so a waiter is to take over
		}
		return nil, describeFailure(r.lock.argv[0], commandErr)
	})

	gaveUp := !ran && calling.Err() != nil && ctx.Err() == nil
	switch {
	case commandErr != nil:
		return commandErr
	case gaveUp && errors.Is(err, context.Canceled) && !errors.Is(err, node.ErrNoQuorum):
		return r.lock.giveUp(nil)
	}
	return err
}

// limitWait calls giveUp when -w has run out, but leaves the nodes time to reply.
func (r *onceRun) limitWait(giveUp func()) (stop func()) {
	timeout := r.lock.timeout
	if !timeout.set {
		return func() {}
	}
	timer := time.AfterFunc(max(timeout.Duration-timeout.spent, shortWait), giveUp)
	return func() { timer.Stop() }
}

func (r *onceRun) supervise(ctx context.Context, c *session) error {
	lease, _ := rwlock.FromContext(ctx)
	command := job.New()
	defer command.Close()
	env, err := r.lock.environment(ctx, lease)
	if err != nil {
		return cmp.Or(lease.Err(), err)
	}
	watch := supervisor{job: command, lease: lease, ttl: c.group.Lease(), leaveChildren: r.lock.leaveChildren}
	return watch.run(r.lock.argv, env)
}

// describeFailure words a command's failure for those who have waited for it.
func describeFailure(program string, err error) error {
	if err == nil || err.Error() != "" {
		return err
	}
	return fmt.Errorf("%s exited with %d", program, exitCode(err))
}
