package main

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// completionTime is how long a press of Tab may keep the user waiting.
const completionTime = time.Second

// completeLock completes a lock's NAME, and later arguments as rest says.
func completeLock(s *settings, rest cobra.ShellCompDirective) cobra.CompletionFunc {
	nameOf := func(info rwlock.Info) (scope, name string) { return info.Scope, info.Name }
	return completeName(s, rwlock.List, nameOf, rest)
}

func completeLatch(s *settings) cobra.CompletionFunc {
	nameOf := func(info latch.Info) (scope, name string) { return info.Scope, info.Name }
	return completeName(s, latch.List, nameOf, cobra.ShellCompDirectiveNoFileComp)
}

func completeName[Info any](s *settings, list func(context.Context, *node.Group) iter.Seq2[Info, error],
	nameOf func(Info) (scope, name string), rest cobra.ShellCompDirective,
) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, rest
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		wanted, _ := cmd.Flags().GetString("scope") // empty if there is no such flag
		var names []cobra.Completion
		// An error has no place to be shown; the names found until then are still of use.
		_ = s.withSession(ctx, func(c *session) error {
			for info, err := range list(ctx, c.group) {
				if err != nil {
					return err
				}
				scope, name := nameOf(info)
				matches := scope == wanted && strings.HasPrefix(name, prefix)
				if matches && plainWord(name) {
					names = append(names, name)
				}
			}
			return nil
		})
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// plainWord reports whether a shell takes name literally. Others chose the
// names, and completion scripts expand what they are given.
func plainWord(name string) bool {
	return name == printable(name) && !strings.ContainsAny(name, " $`\\\"'(){}[]<>|&;*?!~#")
}
