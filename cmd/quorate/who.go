package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

func whoCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "who NAME",
		Short:             "Show who holds a lock, and who waits for it",
		Example:           "  quorate who deploy\n  quorate who --json deploy | jq -r '.holders[].identity'",
		Args:              arguments("NAME"),
		ValidArgsFunction: completeLock(s, cobra.ShellCompDirectiveNoFileComp),
	}
	out := newPrinter(cmd)
	scope := newScope(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return s.withSession(cmd.Context(), func(c *session) error {
			info, err := rwlock.New(c.group, args[0], rwlock.WithScope(*scope)).Inspect(cmd.Context())
			if err != nil {
				return err
			}
			if err := out.print(newLockReport(info)); err != nil {
				return err
			}
			free := len(info.Holders)+len(info.Waiters) == 0
			wantsHint := *scope == "" && !out.json
			if free && wantsHint {
				hintAtScopes(cmd.Context(), c.group, args[0])
			}
			return nil
		})
	}
	return cmd
}

// hintAtScopes tells of a recipe's lock that the user may have meant. It leaves
// out a semaphore's permits, which only a list of all locks would find.
func hintAtScopes(ctx context.Context, g *node.Group, name string) {
	ctx, cancel := context.WithTimeout(ctx, diagnosisTime)
	defer cancel()
	for _, scope := range []string{"election", "once"} {
		busy, err := rwlock.New(g, name, rwlock.WithScope(scope)).Busy(ctx)
		if err == nil && busy {
			notef("%s %q is in use; add --scope %s to see it", scope, name, scope)
		}
	}
}

func newScope(cmd *cobra.Command) *string {
	return cmd.Flags().String("scope", "", "a recipe's `SCOPE`, which ls shows as the kind")
}

type claimReport struct {
	Identity   string  `json:"identity"`
	Mode       string  `json:"mode"`
	AgeSeconds float64 `json:"age_seconds"`
	Revoked    bool    `json:"revoked"`
}

func newClaimReports(claims []rwlock.Claim) []claimReport {
	reports := make([]claimReport, len(claims))
	for i, c := range claims {
		reports[i] = claimReport{Identity: c.Identity, Mode: "read", AgeSeconds: c.Age.Seconds(), Revoked: c.Revoked}
		if c.Write {
			reports[i].Mode = "write"
		}
	}
	return reports
}

func (c claimReport) String() string {
	var revoked string
	if c.Revoked {
		revoked = ", revoked"
	}
	return fmt.Sprintf("%s (%s, %s%s)", c.Identity, c.Mode, formatSeconds(c.AgeSeconds), revoked)
}

type lockReport struct {
	Name    string        `json:"name"`
	Scope   string        `json:"scope,omitempty"`
	Holders []claimReport `json:"holders"`
	Waiters []claimReport `json:"waiters"`
}

func newLockReport(info rwlock.Info) lockReport {
	return lockReport{
		Name:    info.Name,
		Scope:   info.Scope,
		Holders: newClaimReports(info.Holders),
		Waiters: newClaimReports(info.Waiters),
	}
}

func (r lockReport) summary() string {
	if len(r.Holders) == 0 {
		return "no holder on a majority of the nodes"
	}
	holders := make([]string, len(r.Holders))
	for i, c := range r.Holders {
		holders[i] = c.String()
	}
	return "held by " + firstFew(holders)
}

func (r lockReport) writeText(w io.Writer) {
	if len(r.Holders)+len(r.Waiters) == 0 {
		row(w, r.Name+" is free")
		return
	}
	row(w, "STATE", "MODE", "AGE", "IDENTITY")
	for _, c := range r.Holders {
		state := "holds"
		if c.Revoked {
			state = "revoked"
		}
		row(w, state, c.Mode, formatSeconds(c.AgeSeconds), c.Identity)
	}
	for _, c := range r.Waiters {
		row(w, "waits", c.Mode, formatSeconds(c.AgeSeconds), c.Identity)
	}
}
