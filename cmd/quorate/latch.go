package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/latch"
)

func latchCommand(s *settings) *cobra.Command {
	return withSubcommands(&cobra.Command{
		Use:   "latch",
		Short: "Wait until others have arrived",
		Long:  "A latch opens once a number of parties, or all those that it names, have arrived.",
		Example: `  quorate latch create ready --ids db,cache,api
  quorate latch arrive ready db      # each service, when it is up
  quorate latch wait -w 5m ready     # whoever needs them all`,
	},
		createCommand(s),
		arriveCommand(s),
		waitCommand(s),
		showCommand(s),
		resetCommand(s),
		abortCommand(s),
		deleteCommand(s),
	)
}

func arriveCommand(s *settings) *cobra.Command {
	return changeCommand(s, &cobra.Command{
		Use:   "arrive NAME [ID]",
		Short: "Count a latch down",
		Long: `Count a latch down. An ID counts once however often it arrives, so that a script
may be run again. Without one, every call counts. A latch made with --ids needs one.`,
		Example: "  quorate latch arrive ready db\n  quorate latch arrive shards \"$(hostname)\"",
		Args:    arguments("NAME", "[ID]"),
	}, func(ctx context.Context, l *latch.Latch, args []string) (*latch.Latch, error) {
		if len(args) > 0 {
			return l, l.Arrive(ctx, args[0])
		}
		err := l.CountDown(ctx)
		if errors.Is(err, latch.ErrUnknownID) {
			advice := errors.New("this latch waits for named ids: write quorate latch arrive NAME ID")
			return l, exitError{code: exitLatch, cause: advice}
		}
		return l, err
	})
}

func resetCommand(s *settings) *cobra.Command {
	return changeCommand(s, &cobra.Command{
		Use:     "reset NAME",
		Short:   "Start a latch's next round",
		Long:    "Start a latch's next round, with nobody arrived. Whoever still waits for this one fails.",
		Example: "  quorate latch reset ready",
		Args:    arguments("NAME"),
	}, func(ctx context.Context, l *latch.Latch, _ []string) (*latch.Latch, error) {
		return l.Reset(ctx)
	})
}

func abortCommand(s *settings) *cobra.Command {
	return changeCommand(s, &cobra.Command{
		Use:     "abort NAME REASON",
		Short:   "Fail a latch, and tell its waiters why",
		Long:    "Fail a latch, and tell its waiters why. A latch that has opened stays open.",
		Example: `  ./migrate || quorate latch abort ready "the migration failed"`,
		Args:    arguments("NAME", "REASON"),
	}, func(ctx context.Context, l *latch.Latch, args []string) (*latch.Latch, error) {
		return l, l.Abort(ctx, args[0])
	})
}

func deleteCommand(s *settings) *cobra.Command {
	return changeCommand(s, &cobra.Command{
		Use:     "delete NAME",
		Aliases: []string{"rm"},
		Short:   "Delete a latch, and free its name",
		Long:    "Delete a latch, and free its name for any count. Whoever still waits for it fails.",
		Example: "  quorate latch delete ready\n  quorate latch delete --scope once report    # forget a success of quorate once",
		Args:    arguments("NAME"),
	}, func(ctx context.Context, l *latch.Latch, _ []string) (*latch.Latch, error) {
		return nil, l.Delete(ctx)
	})
}

func showCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show NAME",
		Short:             "Show who has arrived, and who is missing",
		Example:           "  quorate latch show ready\n  quorate latch show --json ready | jq -r '.missing[]'",
		Args:              arguments("NAME"),
		ValidArgsFunction: completeLatch(s),
	}
	out := newPrinter(cmd)
	scope := newScope(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		noWait := &timeFlag{set: true}
		return s.withLatch(ctx, *scope, args[0], noWait, func(l *latch.Latch) error {
			r, err := inspectLatch(ctx, l)
			if err != nil {
				return err
			}
			r.ArrivedIDs, err = l.Arrived(ctx)
			if err != nil {
				return err
			}
			return out.print(r)
		})
	}
	return cmd
}

// A latchChange gets the arguments after NAME. It returns the handle to report
// on, or nil if the latch is no more.
type latchChange func(ctx context.Context, l *latch.Latch, args []string) (*latch.Latch, error)

// changeCommand completes cmd so that it makes a change to an existing latch.
func changeCommand(s *settings, cmd *cobra.Command, change latchChange) *cobra.Command {
	out := newPrinter(cmd)
	timeout := newWriteTimeout(cmd)
	scope := newScope(cmd)
	cmd.ValidArgsFunction = completeLatch(s)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.withLatch(cmd.Context(), *scope, args[0], timeout, func(l *latch.Latch) error {
			ctx, cancel := timeout.bound(cmd.Context())
			defer cancel()
			changed, err := change(ctx, l, args[1:])
			if err != nil {
				return err
			}
			return confirm(ctx, out, args[0], changed)
		})
	}
	return cmd
}

// confirm reports on a latch after a change, with --json or at a terminal.
func confirm(ctx context.Context, out *printer, name string, l *latch.Latch) error {
	if !out.json && !isTerminal(os.Stdout) {
		return nil
	}
	if l == nil {
		return out.print(outcomeReport{Name: name, State: stateDeleted})
	}
	r, err := inspectLatch(ctx, l)
	if err != nil {
		// The change was made, and a script that took this for failure would repeat it.
		notef("done, but %s cannot be shown: %v", name, err)
		return nil
	}
	return out.print(briefLatchReport{latchReport: r})
}

// withLatch runs use on an existing latch. Closing the group closes the handle.
func (s *settings) withLatch(
	ctx context.Context, scope, name string, timeout *timeFlag, use func(*latch.Latch) error,
) error {
	return s.withSessionWithin(ctx, timeout, func(c *session) error {
		stopExplaining := c.explainWaits(ctx, latchProbe(scope, name))
		defer stopExplaining()
		l, err := retryUntilQuorum(ctx, timeout, func() (*latch.Latch, error) {
			return latch.Attach(ctx, c.group, name, latch.WithScope(scope))
		})
		if err != nil {
			return err
		}
		return use(l)
	})
}
