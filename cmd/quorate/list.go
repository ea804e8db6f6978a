package main

import (
	"cmp"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/rwlock"
)

func listCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "ls",
		Aliases:           []string{"list"},
		Short:             "List the locks in use and the latches",
		Example:           "  quorate ls\n  quorate ls --json | jq -r '.latches[] | select(.state == \"waiting\").name'",
		Args:              arguments(),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := newPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return s.withSession(cmd.Context(), func(c *session) error {
			list := listReport{Locks: []lockReport{}, Latches: []latchReport{}}
			for info, err := range rwlock.List(cmd.Context(), c.group) {
				if err != nil {
					return err
				}
				list.Locks = append(list.Locks, newLockReport(info))
			}
			for info, err := range latch.List(cmd.Context(), c.group) {
				if err != nil {
					return err
				}
				list.Latches = append(list.Latches, newLatchReport(info))
			}
			return out.print(list)
		})
	}
	return cmd
}

type listReport struct {
	Locks   []lockReport  `json:"locks"`
	Latches []latchReport `json:"latches"`
}

func (r listReport) writeText(w io.Writer) {
	if len(r.Locks)+len(r.Latches) == 0 {
		if isTerminal(os.Stdout) {
			row(w, "no locks in use, and no latches")
		}
		return
	}
	row(w, "KIND", "NAME", "STATE")
	for _, lock := range r.Locks {
		state := lock.summary()
		if len(lock.Waiters) > 0 {
			state += "; " + strconv.Itoa(len(lock.Waiters)) + " waiting"
		}
		row(w, cmp.Or(lock.Scope, "lock"), lock.Name, state)
	}
	for _, l := range r.Latches {
		row(w, cmp.Or(l.Scope, "latch"), l.Name, l.summary())
	}
}
