package queue

import "github.com/quorate/quorate/internal/script"

const (
	// readWeight is the cost of a call that reads only a queue's front.
	readWeight = 8
	// maxSearch is how many dead entries IsBusy passes before it takes the lock for busy.
	maxSearch = 64
)

// A Value is what a writer has published.
type Value struct {
	Token uint64 // of its lease; zero if there is no value
	Key   Key    // of its entry
	Text  string
}

// A Front is what one node knows of a lock's writer.
type Front struct {
	Writer Key   // the live entry that has the write grant and is not revoked; zero if there is none
	Value  Value // the last that was stored, which may be an earlier writer's
}

// IsBusy returns whether a lock has any live entry.
func IsBusy(name string) script.TypedCall[bool] {
	return script.TypedCall[bool]{Call: valueCall("isBusy", name), Parse: script.ParseFlag}
}

// ReadFront returns a lock's Front.
func ReadFront(name string) script.TypedCall[Front] {
	return script.TypedCall[Front]{Call: valueCall("read", name), Parse: parseFront}
}

// Publish stores a value if its entry has the write grant, and returns whether that is so.
func Publish(name string, v Value) script.TypedCall[bool] {
	text := script.AppendDecimal(nil, v.Token, maxTokenDigits)
	text = append(text, v.Key[:]...)
	text = append(text, v.Text...)
	return script.TypedCall[bool]{Call: valueCall("publish", name, string(text)), Parse: script.ParseFlag}
}

func valueCall(function string, args ...string) script.Call {
	return script.Call{Module: "lock.value", Function: function, Args: args, SharedKey: IndexKey, Weight: readWeight}
}

func parseFront(writer string, stored []string) (front Front, err error) {
	if len(stored) != 1 {
		return Front{}, script.ErrBadReply
	}
	copy(front.Writer[:], writer)
	if stored[0] == "" {
		return front, nil
	}
	s := script.Scanner{Rest: stored[0]}
	front.Value.Token = s.Unsigned(s.Take(maxTokenDigits), 10)
	copy(front.Value.Key[:], s.Take(keySize))
	front.Value.Text = s.Rest
	return front, s.Err("the lock's value")
}
