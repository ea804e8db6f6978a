package script

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// maintenanceCall returns a call of a function in lua/maintenance.lua.
func maintenanceCall(function string, weight int, args ...string) Call {
	return Call{Module: "maintenance", Function: function, Args: args, Weight: weight}
}

// Ping does nothing. Its batch shows the node's marker, like any other.
func Ping() TypedCall[None] { return WithoutResult(maintenanceCall("ping", 1)) }

// Check fails if the user may not run some command of the script. It reports
// whether the sorted set called index has any elements.
func Check(index string) TypedCall[bool] {
	const scratch = "check" // a key that is never written
	call := maintenanceCall("check", 10, scratch, index)
	call.Keys = []string{scratch, index}
	return TypedCall[bool]{Call: call, Parse: ParseFlag}
}

// Info returns the fields of INFO's server, memory and persistence sections.
func Info() TypedCall[map[string]string] {
	return TypedCall[map[string]string]{Call: maintenanceCall("info", 20), Parse: parseInfo}
}

func parseInfo(_ string, sections []string) (map[string]string, error) {
	fields := map[string]string{}
	for line := range strings.Lines(strings.Join(sections, "\n")) {
		name, value, ok := strings.Cut(strings.TrimSpace(line), ":")
		if ok {
			fields[name] = value
		}
	}
	return fields, nil
}

// The fields of the hash that hold the leases on jobs.
const (
	repairJob    = "volunteer"
	stragglerJob = "scout"
)

// A RepairLease says whether it falls to a group to catch a node up.
type RepairLease struct {
	Granted  bool
	Progress string // if Granted: what the groups before it have stored
}

// AcquireRepair replaces the stored progress of a node's catch-up with to, if it is
// still from. It then takes the lease on that job; a ttl of zero gives it up.
func AcquireRepair(ttl time.Duration, from, to string) TypedCall[RepairLease] {
	return TypedCall[RepairLease]{
		Call: maintenanceCall("acquireRepair", 2, milliseconds(ttl), from, to),
		Parse: func(text string, _ []string) (lease RepairLease, _ error) {
			lease.Progress, lease.Granted = strings.CutPrefix(text, Flag(true))
			return lease, nil
		},
	}
}

// AcquireStragglerWait reports whether, for ttl, it falls to this group to wait for
// the nodes that Connect has not waited for. A ttl of zero gives the job up.
func AcquireStragglerWait(ttl time.Duration) TypedCall[bool] {
	return TypedCall[bool]{Call: maintenanceCall("acquire", 1, stragglerJob, milliseconds(ttl)), Parse: ParseFlag}
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// MaxPage is about the most fields of the hash that one page goes through.
const MaxPage = 250

// A Cursor is a place in a scan of the hash. The empty Cursor is its start, and its end.
type Cursor string

func parseCursor(text string) Cursor {
	if text == "0" {
		return ""
	}
	return Cursor(text)
}

// A Page is a part of a list of names.
type Page struct {
	Names []string
	Next  Cursor // empty after the last page
}

// List goes through about so many fields from cursor on, and returns the names of
// those that have prefix. A name may come twice.
func List(prefix Prefix, cursor Cursor, fields int) TypedCall[Page] {
	return TypedCall[Page]{
		Call: maintenanceCall("list", fields, string(prefix), string(cmp.Or(cursor, "0")), strconv.Itoa(fields)),
		Parse: func(next string, names []string) (Page, error) {
			return Page{Names: names, Next: parseCursor(next)}, nil
		},
	}
}

// Swept is what is left to do for one page of a sweep.
type Swept struct {
	Due   bool     // otherwise no pass is due, and there is no page
	More  bool     // another page follows
	Found []string // what the primitives' Lua leaves to the client
}

// Sweep clears what is dead from the next page of the hash, if a pass is due.
func Sweep() TypedCall[Swept] {
	return TypedCall[Swept]{
		Call: maintenanceCall("sweep", MaxWeight*3/4),
		Parse: func(next string, found []string) (Swept, error) {
			return Swept{Due: next != "", More: parseCursor(next) != "", Found: found}, nil
		},
	}
}
