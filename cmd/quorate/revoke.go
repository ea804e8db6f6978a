package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/rwlock"
)

func revokeCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "End the leases of a lock's holders",
		Long: `End the leases of a lock's holders. They are told to stop, and cannot renew.
Nobody enters until they have released the lock or their leases have run out.`,
		Example:           "  quorate who deploy\n  quorate revoke deploy",
		Args:              arguments("NAME"),
		ValidArgsFunction: completeLock(s, cobra.ShellCompDirectiveNoFileComp),
	}
	out := newPrinter(cmd)
	scope := newScope(cmd)
	timeout := newWriteTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.withSessionWithin(cmd.Context(), timeout, func(c *session) error {
			ctx := cmd.Context()
			stopExplaining := c.explainWaits(ctx, lockProbe(args[0]))
			defer stopExplaining()
			revoked, err := retryUntilQuorum(ctx, timeout, func() ([]rwlock.Claim, error) {
				return rwlock.New(c.group, args[0], rwlock.WithScope(*scope)).Revoke(ctx)
			})
			if err != nil {
				return err
			}
			return out.print(revokeReport{Name: args[0], Revoked: newClaimReports(revoked)})
		})
	}
	return cmd
}

type revokeReport struct {
	Name    string        `json:"name"`
	Revoked []claimReport `json:"revoked"`
}

func (r revokeReport) writeText(w io.Writer) {
	if len(r.Revoked) == 0 {
		row(w, "nobody holds "+r.Name)
	}
	for _, c := range r.Revoked {
		c.Revoked = false // the line says so already
		row(w, "revoked "+c.String())
	}
}
