package record

import (
	"strconv"
	"strings"

	"github.com/quorate/quorate/internal/script"
)

// repairModule has the calls that compare, copy and clear out records.
const repairModule = "latch.repair"

func repairCall(function string, weight int, args ...string) script.Call {
	return script.Call{Module: repairModule, Function: function, Args: args, SharedKey: IndexKey, Weight: weight}
}

// Get returns the record, and changes nothing.
func Get(name string) Call {
	return Call{Call: repairCall("get", recordWeight, Prefix.Field(name)), Parse: parseRecord}
}

// A Page is some elements of a set.
type Page struct {
	SetID    string
	Elements []Element
}

// Fetch returns the elements of rank from up to, but without, rank to.
func Fetch(name string, tag Tag, from, to int) script.TypedCall[Page] {
	call := repairCall("fetch", recordWeight+to-from, Prefix.Field(name), string(tag), strconv.Itoa(from), strconv.Itoa(to-1))
	call.Keys = []string{watchersKey(name), setKey(name, tag)}
	return script.TypedCall[Page]{Call: call, Parse: parseFetched}
}

func parseFetched(setID string, elements []string) (Page, error) {
	for _, element := range elements {
		if !isSound(element) {
			return Page{}, ErrDamagedSet
		}
	}
	return Page{SetID: setID, Elements: elements}, nil
}

// Offer returns those of elements that are not in set. If fill is set, the node
// also adds them.
func Offer(name string, set Set, elements []Element, fill bool) script.TypedCall[Page] {
	call := repairCall("offer", recordWeight, Prefix.Field(name), string(set.Tag), strconv.Itoa(set.Size), script.Flag(fill))
	call.Keys = []string{watchersKey(name), setKey(name, set.Tag)}
	addElements(&call, elements)
	parse := func(setID string, flags []string) (Page, error) {
		if len(flags) != 1 || len(flags[0]) != len(elements) {
			return Page{}, script.ErrBadReply
		}
		lacking := Page{SetID: setID}
		for i, element := range elements {
			if flags[0][i] != '0' {
				lacking.Elements = append(lacking.Elements, element)
			}
		}
		return lacking, nil
	}
	return script.TypedCall[Page]{Call: call, Parse: parse}
}

// Forget drops the record if b is still its promise, and raises the minimum promise above b.
func Forget(name string, b Ballot) script.TypedCall[script.None] {
	next := Ballot{Number: b.Number + 1}
	call := repairCall("forget", recordWeight, Prefix.Field(name), b.encode(), next.encode())
	call.Keys = []string{watchersKey(name)}
	return script.WithoutResult(call)
}

// RaiseMinimumPromise raises the promise that stands for all names without a record, and returns it.
func RaiseMinimumPromise(least Ballot) script.TypedCall[Ballot] {
	parse := func(text string, _ []string) (Ballot, error) {
		s := script.Scanner{Rest: text + " "}
		minimum := scanBallot(&s)
		return minimum, s.Err("the minimum promise")
	}
	return script.TypedCall[Ballot]{Call: repairCall("raiseMinimumPromise", 1, least.encode()), Parse: parse}
}

// SplitSwept sorts what a page of script.Sweep has found: the latches that have
// expired, and the sets of the others, for Verify.
func SplitSwept(found []string) (expired, sets []string) {
	for _, item := range found {
		if name, ok := strings.CutPrefix(item, string(Prefix)); ok {
			expired = append(expired, name)
		} else if strings.HasPrefix(item, setPrefix) {
			sets = append(sets, item)
		}
	}
	return expired, sets
}

// Verify starts a new incarnation if the node has lost one of the sets that a sweep has found.
func Verify(sets []string) script.TypedCall[script.None] {
	call := repairCall("verify", len(sets), sets...)
	call.Keys = sets
	return script.WithoutResult(call)
}
