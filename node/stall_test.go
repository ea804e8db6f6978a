package node_test

import (
	"errors"
	"time"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/node"
)

const (
	// longestStall is for how long a busy machine may not run a test, or one of its servers.
	longestStall = 3 * time.Second
	// steadyLease is for what must be kept alive in real time. A third of it passes
	// before each renewal, and the rest outlasts the longestStall.
	steadyLease = 5 * time.Second
)

var processStart = time.Now()

// inBubble relies on a bubble's clock starting in the year 2000.
func inBubble() bool { return time.Now().Before(processStart) }

// despiteStalls makes a call that does not wait for a quorum. It repeats one that has
// timed out in real time, until a stall would be over. A prompt failure is final.
func despiteStalls(call func() error) error {
	began := time.Now()
	err := call()
	if inBubble() || time.Since(began) < quorum.Timeout {
		return err
	}
	deadline := time.Now().Add(longestStall)
	for errors.Is(err, node.ErrNoQuorum) && time.Now().Before(deadline) {
		time.Sleep(100 * time.Millisecond)
		err = call()
	}
	return err
}

// valueDespiteStalls is despiteStalls for a call with a result.
func valueDespiteStalls[T any](call func() (T, error)) (value T, err error) {
	err = despiteStalls(func() (err error) {
		value, err = call()
		return err
	})
	return value, err
}
