package script

import (
	"cmp"
	"strconv"
	"time"
)

// An old client is one that knows only format 1. That format differs from this one in
// its locks, which neither side can see of the other, and in the size of a batch's number.
const (
	oldVersion           = 1
	oldSeqSize           = 14
	oldLockPrefix Prefix = "l:"
)

// A page of the search for old clients is up to so many runs of HSCAN, of so many fields each.
const (
	scansPerPage = 4
	scanSize     = 500
)

// An OldClient is a group of format 1 that has sent a node a batch within the last lease.
type OldClient struct {
	Identity string
	// ExpiresIn is when it no longer counts as running, unless it sends another.
	// It is rounded up, by as much as OldClientRounding.
	ExpiresIn time.Duration
}

// OldClientRounding comes from a node's noting only the second of a group's last batch.
const OldClientRounding = time.Second

// An OldClientPage is a part of the search for old clients.
type OldClientPage struct {
	Found *OldClient // the one that expires last, or nil
	Next  Cursor     // empty after the last page
}

// FindOldClient searches the page of the hash that starts at cursor.
func FindOldClient(cursor Cursor) TypedCall[OldClientPage] {
	return TypedCall[OldClientPage]{
		Call:  upgradeCall("findOldClient", string(cmp.Or(cursor, "0"))),
		Parse: parseOldClientPage,
	}
}

func parseOldClientPage(next string, found []string) (OldClientPage, error) {
	page := OldClientPage{Next: parseCursor(next)}
	if len(found) == 0 {
		return page, nil
	}
	millis, err := strconv.ParseInt(found[0], 10, 64)
	if err != nil || len(found) != 2 {
		return page, ErrBadReply
	}
	page.Found = &OldClient{Identity: found[1], ExpiresIn: time.Duration(millis) * time.Millisecond}
	return page, nil
}

// commitUpgrade is write, the call that stores m, for a node that still has format 1.
// Unless m.ForceUpgrade is set, it does nothing if the node sees an old client. If the
// node cannot rule one out, it counts for no lock for a lease.
func commitUpgrade(m Marker, write Call) Call {
	args := append([]string{milliseconds(m.Lease), Flag(m.ForceUpgrade)}, write.Args...)
	return upgradeCall("commit", args...)
}

func upgradeCall(function string, args ...string) Call {
	return Call{Module: "upgrade", Function: function, Args: args, Weight: MaxWeight}
}
