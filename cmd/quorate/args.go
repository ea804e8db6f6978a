package main

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/internal/errs"
)

// minTTL is the library's limit. It is checked here too, to make a shorter one a usage error.
const minTTL = 100 * time.Millisecond

// A timeFlag is a TIME: seconds, as for flock(1), or a duration.
type timeFlag struct {
	time.Duration
	set   bool
	typed bool          // it is not a default
	spent time.Duration // on earlier steps of the command
}

func (f *timeFlag) Set(text string) (err error) {
	f.Duration, err = parseTime(text)
	f.set = true
	f.typed = true
	return err
}

func (f *timeFlag) String() string {
	if !f.set {
		return ""
	}
	return formatDuration(f.Duration)
}

func (*timeFlag) Type() string { return "TIME" }

// bound returns a context that ends after the time that is left, if one is set.
func (f *timeFlag) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if !f.set {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, f.Duration-f.spent)
}

// shortWait is a wait that may end before slow or distant nodes have replied.
const shortWait = time.Second

// endedShortWait reports whether err is the timeout of such a wait. That says
// nothing about the quorum, so the nodes are asked once more.
func (f *timeFlag) endedShortWait(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) && f.Duration-f.spent < shortWait
}

func parseTime(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	seconds, err := strconv.ParseFloat(text, 64)
	inRange := seconds >= 0 && seconds < math.MaxInt64/1e9
	if err == nil && inRange {
		return time.Duration(seconds * float64(time.Second)), nil
	}
	d, err := time.ParseDuration(text)
	if err == nil && d >= 0 {
		return d, nil
	}
	return 0, errors.New("want seconds (0.2) or a duration (90s, 5m, 48h)")
}

// waitFlags are flock(1)'s flags for a wait that may be given up.
type waitFlags struct {
	timeout      timeFlag
	conflictCode uint8
}

func (w *waitFlags) addTo(flags *pflag.FlagSet) {
	addTimeout(flags, &w.timeout)
	flags.Uint8VarP(&w.conflictCode, "conflict-exit-code", "E", exitBusy, "exit with `CODE` on giving up")
}

// giveUp returns the error that exits with the code of -E. The cause may be nil.
func (w *waitFlags) giveUp(cause error) error {
	return exitError{code: int(w.conflictCode), cause: cause}
}

func addTimeout(flags *pflag.FlagSet, timeout *timeFlag) {
	flags.VarP(timeout, "timeout", "w", "give up after `TIME` (also --wait)")
	addAliases(flags, "timeout", "wait")
}

// addAliases gives a flag further long names, which the help does not list.
func addAliases(flags *pflag.FlagSet, name string, aliases ...string) {
	flag := flags.Lookup(name)
	for _, alias := range aliases {
		flags.AddFlag(&pflag.Flag{Name: alias, Value: flag.Value, NoOptDefVal: flag.NoOptDefVal, Hidden: true})
	}
}

// arguments accepts the named positional arguments; those in brackets are optional.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > len(names) {
			return usagef("unexpected argument %q; quote what contains spaces", args[len(names)])
		}
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return usagef("missing %s", names[len(args)])
		}
		for i, arg := range args {
			if err := checkLength(strings.Trim(names[i], "[]"), arg); err != nil {
				return err
			}
		}
		return nil
	}
}

func checkLength(what, text string) error {
	limit := errs.MaxName
	if what == "REASON" {
		limit = errs.MaxText
	}
	if text == "" || len(text) > limit {
		return usagef("%s must be 1 to %d bytes long, not %d", what, limit, len(text))
	}
	return nil
}

// splitIDs cuts a list at commas and line ends or, if it has neither, at
// spaces. So "a b" is two ids, and "web 1, web 2" is two as well.
func splitIDs(list string) []string {
	if !strings.ContainsAny(list, ",\n") {
		return strings.Fields(list)
	}
	var ids []string
	for id := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		id = strings.TrimSpace(id)
		if id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// newWriteTimeout bounds a change, which would else wait for a quorum for
// ever. The default outlasts a node's quarantine under the default lease.
func newWriteTimeout(cmd *cobra.Command) *timeFlag {
	timeout := &timeFlag{Duration: time.Minute, set: true}
	addTimeout(cmd.Flags(), timeout)
	return timeout
}
