package main

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

// A latchPlan is what "latch create" was asked for.
type latchPlan struct {
	count   int
	ids     []string
	options []latch.Option
}

// createFlags are the flags of "latch create", as they were typed.
type createFlags struct {
	idLists  []string
	ttl      string
	deadline string
}

func createCommand(s *settings) *cobra.Command {
	var typed createFlags
	cmd := &cobra.Command{
		Use:   "create NAME (COUNT | --ids a,b,c)",
		Short: "Create a latch, or join it if it exists",
		Long: `Create a latch that opens after COUNT arrivals, or when all of --ids have arrived.

If it exists with the same count or ids, it keeps its progress, TTL and deadline,
so every party may run this. With others, the exit code is 65.`,
		Example: `  quorate latch create shards 16
  quorate latch create ready --ids db,cache,api --deadline 10m`,
		Args:              arguments("NAME", "[COUNT]"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&typed.idLists, "ids", nil, "`LIST` of those who must arrive")
	// The library's default suits programs, whose handles keep a latch alive. Between commands nothing does.
	flags.StringVar(&typed.ttl, "ttl", "24h", "keep the latch for `TIME` after its last use, or \"forever\"")
	flags.StringVar(&typed.deadline, "deadline", "",
		"fail the latch unless it opens within `TIME`, or by an RFC 3339 time")
	out := newPrinter(cmd)
	timeout := newWriteTimeout(cmd)
	scope := newScope(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		plan, err := typed.parse(args[1:])
		if err != nil {
			return err
		}
		plan.options = append(plan.options, latch.WithScope(*scope))
		return s.withSessionWithin(cmd.Context(), timeout, func(c *session) error {
			ctx, cancel := timeout.bound(cmd.Context())
			defer cancel()
			stopExplaining := c.explainWaits(ctx, latchProbe(*scope, args[0]))
			defer stopExplaining()
			l, err := plan.create(ctx, c.group, args[0])
			if err != nil {
				return err
			}
			return confirm(ctx, out, args[0], l)
		})
	}
	return cmd
}

// parse gets the arguments after NAME.
func (f createFlags) parse(args []string) (plan latchPlan, err error) {
	hasCount := len(args) > 0
	hasIDs := len(f.idLists) > 0
	switch {
	case hasCount && hasIDs:
		err = usagef("give COUNT or --ids, not both; quote a list that contains spaces")
	case hasCount:
		plan.count, err = parseCount(args[0])
	case hasIDs:
		plan.ids, err = parseIDs(f.idLists)
	default:
		err = usagef("missing COUNT or --ids")
	}
	if err != nil {
		return latchPlan{}, err
	}

	ttl, err := parseTTL("--ttl", f.ttl)
	if err != nil {
		return latchPlan{}, err
	}
	plan.options = append(plan.options, latch.WithTTL(ttl))

	if f.deadline != "" {
		deadline, err := parseDeadline(f.deadline)
		if err != nil {
			return latchPlan{}, err
		}
		plan.options = append(plan.options, latch.WithDeadline(deadline))
	}
	return plan, nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	inRange := count >= 0 && count <= latch.MaxCount
	if err != nil || !inRange {
		return 0, usagef("COUNT must be a number from 0 to %d, not %q", latch.MaxCount, text)
	}
	return count, nil
}

func parseIDs(lists []string) ([]string, error) {
	var ids []string
	for _, list := range lists {
		ids = append(ids, splitIDs(list)...)
	}
	// An empty list is most likely an unset variable, and would open the latch at once.
	if len(ids) == 0 || len(ids) > latch.MaxIDs {
		return nil, usagef("--ids must list 1 to %d ids, not %d", latch.MaxIDs, len(ids))
	}
	for _, id := range ids {
		if err := checkLength("an id", id); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func parseTTL(flag, text string) (time.Duration, error) {
	if strings.EqualFold(strings.TrimSpace(text), "forever") {
		return latch.Forever, nil
	}
	ttl, err := parseTime(text)
	if err != nil || ttl < minTTL {
		return 0, usagef("%s must be a TIME of at least %s (90s, 48h) or \"forever\", not %q", flag, minTTL, text)
	}
	return ttl, nil
}

func parseDeadline(text string) (time.Time, error) {
	deadline, err := time.Parse(time.RFC3339, text)
	if err == nil {
		return deadline, nil
	}
	within, err := parseTime(text)
	if err != nil {
		return time.Time{}, usagef("--deadline must be a TIME (10m) or a time like 2030-01-02T15:04:05Z, not %q", text)
	}
	return time.Now().Add(within), nil
}

func (p latchPlan) create(ctx context.Context, g *node.Group, name string) (*latch.Latch, error) {
	if len(p.ids) > 0 {
		return latch.NewNamed(ctx, g, name, p.ids, p.options...)
	}
	return latch.New(ctx, g, name, p.count, p.options...)
}
