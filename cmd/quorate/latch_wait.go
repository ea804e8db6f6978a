package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

func waitCommand(s *settings) *cobra.Command {
	var wait waitFlags
	cmd := &cobra.Command{
		Use:   "wait [-w TIME] NAME",
		Short: "Wait until a latch opens",
		Long: `Wait until a latch opens. At a terminal, it shows who is still missing.

It exits with 0 only if the latch opened: with 1 (or -E) on a timeout, and with 65
if the latch is missing, was aborted, reset or deleted, or passed its deadline.`,
		Example: `  quorate latch wait -w 5m ready && ./smoke-test.sh
  quorate latch wait -w 0 ready      # is it open?`,
		Args:              arguments("NAME"),
		ValidArgsFunction: completeLatch(s),
	}
	wait.addTo(cmd.Flags())
	out := newPrinter(cmd)
	scope := newScope(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.withLatch(cmd.Context(), *scope, args[0], &wait.timeout, func(l *latch.Latch) error {
			err := awaitLatch(cmd.Context(), l, args[0], wait.timeout)
			return concludeWait(cmd.Context(), l, args[0], err, wait, out)
		})
	}
	return cmd
}

func awaitLatch(ctx context.Context, l *latch.Latch, name string, timeout timeFlag) error {
	ctx, cancel := timeout.bound(ctx)
	defer cancel()
	var shown latchReport
	stopProgress := showProgress(ctx, func(ctx context.Context) string {
		info, err := l.Inspect(ctx)
		// The list of the missing may be long, so it is fetched only when it has changed.
		outdated := shown.Count == nil || shown.Arrived != info.Arrived
		if err == nil && outdated {
			shown, err = inspectLatch(ctx, l)
		}
		if err != nil {
			return name + ": " + nodeErrorText(err)
		}
		return name + ": " + shown.progress()
	})
	defer stopProgress()
	return l.Wait(ctx)
}

// concludeWait inspects a latch whose Wait returned outcome, if there is a report
// to print or somebody missing to name.
func concludeWait(ctx context.Context, l *latch.Latch, name string, outcome error, wait waitFlags, out *printer) error {
	timedOut := exitCode(outcome) == exitBusy || wait.timeout.endedShortWait(outcome)
	lacksQuorum := errors.Is(outcome, node.ErrNoQuorum) && !timedOut
	if ctx.Err() != nil || lacksQuorum {
		return outcome
	}
	namesMissing := timedOut || errors.Is(outcome, latch.ErrDeadline)
	openedAtTerminal := outcome == nil && isTerminal(os.Stdout)
	printsReport := out.json || openedAtTerminal
	if !namesMissing && !printsReport {
		return outcome
	}

	ctx, cancel := context.WithTimeout(ctx, finalRequestTimeout)
	defer cancel()
	r, err := inspectLatch(ctx, l)
	var final report = briefLatchReport{latchReport: r}
	switch {
	case timedOut && exitCode(err) == exitBusy: // so did the inspection
		return wait.giveUp(outcome)
	case timedOut && err != nil:
		return err
	case timedOut:
		outcome = outcomeAfterTimeout(name, r, wait)
	case err != nil && outcome == nil: // it was reset or deleted straight after it opened
		final = outcomeReport{Name: name, State: stateOpen}
	case err != nil:
		final = outcomeReport{Name: name, State: stateFailed, Error: outcome.Error()}
	case namesMissing:
		outcome = fmt.Errorf("%w; %s", outcome, r.progress())
	}
	if !printsReport {
		return outcome
	}
	return cmp.Or(out.print(final), outcome)
}

// outcomeAfterTimeout goes by the latch's state, which a short wait may have had no time to learn.
func outcomeAfterTimeout(name string, r latchReport, wait waitFlags) error {
	switch r.State {
	case stateOpen:
		return nil
	case stateFailed:
		return fmt.Errorf("latch %q: %w", name, r.err)
	default:
		return wait.giveUp(fmt.Errorf("%s is not open after %s: %s", name, &wait.timeout, r.progress()))
	}
}
