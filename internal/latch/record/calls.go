package record

import (
	"strconv"

	"github.com/quorate/quorate/internal/script"
)

// recordWeight is the cost of loading, storing and showing one record.
const recordWeight = 10

// A Call is one that returns a node's record.
type Call = script.TypedCall[*Record]

// acceptorCall returns a call of a function in lua/acceptor.lua.
func acceptorCall(function, name string, args ...string) Call {
	return Call{
		Call: script.Call{
			Module:    "latch.acceptor",
			Function:  function,
			Args:      append([]string{Prefix.Field(name)}, args...),
			Keys:      []string{watchersKey(name)},
			SharedKey: IndexKey,
			Weight:    recordWeight,
		},
		Parse: parseRecord,
	}
}

// WithSets declares the sets of h, which the latch had when it was last seen, if it was.
// The node then checks that they are whole, and need not ask before it deletes them.
func WithSets(call Call, name string, h *Header) Call {
	if h == nil || !h.Exists() {
		return call
	}
	call.Keys = []string{watchersKey(name), setKey(name, h.Round.Tag())}
	if h.Expected.Size > 0 {
		call.Keys = append(call.Keys, setKey(name, h.ExpectedTag()))
	}
	return call
}

// ReadAndRenew returns the record, and renews it unless it has expired. If b is not
// zero, a node that has no latch and no ballot under way also promises it.
func ReadAndRenew(name string, b Ballot) Call {
	ballot := ""
	if b != (Ballot{}) {
		ballot = b.encode()
	}
	return acceptorCall("readAndRenew", name, ballot)
}

// Promise makes the node refuse ballots below b.
func Promise(name string, b Ballot) Call {
	return acceptorCall("promise", name, b.encode())
}

// Arrive renews the record unless it has expired. It also adds elements, if the
// record is settled in h's round, until that is complete.
func Arrive(name string, h *Header, elements []Element) Call {
	call := acceptorCall("arrive", name, string(h.Round.Tag()), string(h.ExpectedTag()))
	addElements(&call.Call, elements)
	return WithSets(call, name, h)
}

// Accept stores and renews h, unless the node has promised more than b, lacks the
// ids that h expects, or lacks the arrivals. It has those if its own have that summary,
// or if the sender has filled them and names their set's id.
func Accept(name string, b Ballot, h *Header, arrivals Set) Call {
	size := strconv.Itoa(arrivals.Size)
	digest := strconv.FormatUint(arrivals.Digest, 10)
	return acceptorCall("accept", name, b.encode(), h.encode(), size, digest, arrivals.ID)
}

// addElements makes elements the call's last arguments.
func addElements(call *script.Call, elements []Element) {
	const bytesPerWeight = 256
	bytes := 0
	for _, element := range elements {
		bytes += len(element)
	}
	call.Args = append(call.Args, elements...)
	call.Weight += len(elements) + bytes/bytesPerWeight
}
