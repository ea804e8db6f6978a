package record

import (
	"strconv"
	"strings"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

// IndexKey names the sorted set that has each latch's last time of change.
const IndexKey = "changed"

// Changed says which latches have changed.
type Changed struct {
	Names []string
	Many  bool // too many to list
}

// Changes lists up to limit latches that have changed at since or later.
func Changes(since clock.NodeTime, limit int) script.TypedCall[Changed] {
	return changesCall("all", 2+limit/10, since, strconv.Itoa(limit))
}

// ChangesAmong lists those of 1 to PageSize latches that have changed at since or later.
// Other latches have no part in its cost.
func ChangesAmong(since clock.NodeTime, names []string) script.TypedCall[Changed] {
	return changesCall("among", 2+len(names)/2, since, fieldsOf(names)...)
}

// changesCall returns a call of a function in lua/changes.lua.
func changesCall(function string, weight int, since clock.NodeTime, args ...string) script.TypedCall[Changed] {
	return script.TypedCall[Changed]{
		Call: script.Call{
			Module:    "latch.changes",
			Function:  function,
			Args:      append([]string{strconv.FormatInt(int64(since), 10)}, args...),
			SharedKey: IndexKey,
			Weight:    weight,
		},
		Parse: parseChanged,
	}
}

func fieldsOf(names []string) []string {
	fields := make([]string, len(names))
	for i, name := range names {
		fields[i] = Prefix.Field(name)
	}
	return fields
}

func parseChanged(many string, fields []string) (Changed, error) {
	changed := Changed{Many: many != ""}
	for _, field := range fields {
		changed.Names = append(changed.Names, strings.TrimPrefix(field, string(Prefix)))
	}
	return changed, nil
}
