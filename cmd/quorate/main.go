// Quorate gives shell scripts the locks and latches of the quorate library,
// and shows operators who holds what. Run "quorate help" for its use.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/quorate/internal/job"
)

func main() {
	if job.IsGuard() {
		job.ServeAsGuard()
		return
	}
	ctx, stop := interruptible()
	s := newSettings()
	cmd, err := rootCommand(s).ExecuteContextC(ctx)
	interrupted := err != nil && ctx.Err() != nil
	if interrupted && !hasExitCode(err) {
		err = context.Cause(ctx)
	}
	stop()
	exit(cmd, s.passwordFile.annotate(err))
}

// interruptible is signal.NotifyContext with a cause that tells the signal.
func interruptible() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	done := make(chan struct{})
	job.NotifyInterrupts(signals)
	go func() {
		defer close(done)
		select {
		case sig := <-signals:
			cancel(interruption{signal: sig.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel(nil)
		<-done
	}
}

func rootCommand(s *settings) *cobra.Command {
	root := &cobra.Command{
		Use:   "quorate",
		Short: "Locks and countdown latches on a majority of Redis nodes",
		Long: `Locks and countdown latches on a majority of independent Redis nodes.

A TIME is seconds (0.2) or a duration (5m).

Exit codes:
  1    busy or timed out (see -E)       75   lease lost
  64   usage                            78   configuration or password
  65   the latch failed or is missing   126  command cannot be run
  69   no quorum                        127  command not found
  70   any other error                  128+N  ended by signal N
Otherwise, lock and once exit with their command's code.`,
		Example: `  export QUORATE_ADDRS=redis1,redis2,redis3
  quorate init                              # once, when the nodes are new

  quorate lock deploy -- ./deploy.sh        # one at a time, on any machine
  quorate who deploy                        # who holds it?

  quorate latch create ready --ids db,api
  quorate latch arrive ready db             # each service, when it is up
  quorate latch wait -w 5m ready            # who has not arrived?

  quorate status --wait-safe                # may I restart the next node?`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().BoolP("version", "V", false, "print the version")
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usagef("%w", err) })
	root.PersistentFlags().AddFlagSet(s.flags)
	withSubcommands(root,
		initCommand(s),
		lockCommand(s),
		onceCommand(s),
		latchCommand(s),
		statusCommand(s),
		listCommand(s),
		whoCommand(s),
		revokeCommand(s),
	)
	root.InitDefaultCompletionCmd(os.Args[1:]...)
	completion, _, err := root.Find([]string{"completion"})
	if err == nil {
		withSubcommands(completion)
	}
	return root
}

// withSubcommands makes a missing or mistyped subcommand a usage error. Cobra
// would print the help and exit with 0, which a script takes for success.
func withSubcommands(parent *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	parent.AddCommand(subcommands...)
	parent.Args = cobra.ArbitraryArgs
	parent.SuggestionsMinimumDistance = 2
	parent.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			cmd.SetOut(os.Stderr)
			cmd.HelpFunc()(cmd, nil)
			return exitError{code: exitUsage}
		}
		var hint string
		similar := cmd.SuggestionsFor(args[0])
		if len(similar) > 0 {
			hint = fmt.Sprintf("; did you mean %s?", strings.Join(similar, " or "))
		}
		return usagef("unknown command %q%s", args[0], hint)
	}
	return parent
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
