package script

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/clock"
)

// A Batch is what one run of the script does.
type Batch struct {
	ExpectedMarker Marker        // the node runs the batch only if this is its marker
	Seq            uint64        // and only if this is the sender's highest so far
	Retention      time.Duration // for how long the node remembers Seq
	Calls          []Call

	// SubstituteReplid, unless it is empty, lets the batch run on a server whose own
	// replication id shows nothing. A new marker then gets this one.
	SubstituteReplid string
}

// A Reply is what came back for a Batch.
type Reply struct {
	Now     clock.NodeTime // zero if the node did not get as far as telling
	Marker  *Marker        // if it is no longer the expected one
	Results []Result       // one per Call
	Full    bool           // the node is over maxmemory, and has refused what would take more
}

// These errors of Run mean that the node did not run this copy of the batch.
// It may have run another, if the transport repeated it.
var (
	ErrMarkerChanged = errors.New("its marker has changed")
	ErrLate          = errors.New("it has seen a later request of this group")
	ErrEarly         = errors.New("it has not run the batch before this one")
	ErrRefused       = errors.New("refuses writes")
)

// A reply is a list: a head, the marker and its metadata if the marker has changed,
// and then the results. The head is
//
//	<code> <seconds> <microseconds> <detail>
//
// If the marker is unchanged and there is one plain result at most, the reply is only the
// head, with that result as its detail. That spares a node 4% of the instructions for a
// Lock and an Unlock.
const replyHeaderSize = 3

// The codes that say what has become of a batch.
const (
	codeRan           = "ok"
	codeRanWhileFull  = "full"
	codeMarkerChanged = "marker"
	codeLate          = "late"
	codeEarly         = "early"
	codeRefused       = "refused" // the detail is the server's error
)

// A result is one plain text, unless it starts with one of these. So no Lua function
// returns a text that does.
const (
	listPrefix       = "*" // and n; a text and a list of n follow
	undeclaredPrefix = "?" // likewise, and the list has the names of the keys that the call needs
	errorPrefix      = "!" // and the error
)

// ErrBadReply explains a reply that cannot be decoded.
var ErrBadReply = Damaged("the script's reply")

// decodeReply decodes the reply to a batch of so many calls.
func decodeReply(items []string, calls int) (Reply, error) {
	onlyHead := len(items) == 1
	if !onlyHead && len(items) < replyHeaderSize {
		return Reply{}, ErrBadReply
	}
	head := Scanner{Rest: items[0]}
	code := head.Until(' ')
	seconds := head.Number(' ')
	micros := head.Number(' ')
	if head.Bad {
		return Reply{}, ErrBadReply
	}
	reply := Reply{Now: clock.NodeTime(seconds*1e6 + micros), Full: code == codeRanWhileFull}

	var results []string
	switch {
	case onlyHead && code == codeMarkerChanged:
		return reply, ErrBadReply
	case !onlyHead:
		results = items[replyHeaderSize:]
		if items[1] != "" || code == codeMarkerChanged {
			marker, err := parseMarker(items[1], items[2])
			if err != nil {
				return reply, err
			}
			reply.Marker = &marker
		}
	case calls == 1:
		results = []string{head.Rest}
	}

	switch code {
	case codeMarkerChanged:
		return reply, ErrMarkerChanged
	case codeLate:
		return reply, ErrLate
	case codeEarly:
		return reply, ErrEarly
	case codeRefused:
		return reply, fmt.Errorf("%w: %w", ErrRefused, Explain(errors.New(head.Rest)))
	}
	var err error
	reply.Results, err = splitResults(results, calls)
	return reply, err
}

func splitResults(items []string, calls int) ([]Result, error) {
	results := make([]Result, 0, calls)
	for len(items) > 0 {
		result, rest, ok := cutResult(items)
		if !ok {
			return nil, ErrBadReply
		}
		results = append(results, result)
		items = rest
	}
	if len(results) != calls {
		return nil, ErrBadReply
	}
	return results, nil
}

// cutResult takes the first result off items.
func cutResult(items []string) (result Result, rest []string, ok bool) {
	first, rest := items[0], items[1:]
	switch {
	case strings.HasPrefix(first, errorPrefix):
		result.err = Explain(errors.New(first[len(errorPrefix):]))
		return result, rest, true
	case strings.HasPrefix(first, undeclaredPrefix):
		result.err = errUndeclared
	case !strings.HasPrefix(first, listPrefix):
		result.text = first
		return result, rest, true
	}
	length, err := strconv.Atoi(first[len(listPrefix):])
	if err != nil || length < 0 || length >= len(rest) {
		return result, nil, false
	}
	result.text = rest[0]
	result.list = rest[1 : 1+length]
	return result, rest[1+length:], true
}
