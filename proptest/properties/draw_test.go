package properties

import (
	"time"

	"pgregory.net/rapid"
)

// never is a delay that does not end.
const never time.Duration = -1

// hop is half the time that a message takes, so that multiples of it fall both
// on and between the steps of a call.
const hop = 125 * time.Microsecond

// oneOf shrinks toward the first choice.
func oneOf[T any](t *rapid.T, choices ...T) T { return choices[below(t, len(choices))] }

// below tosses coins, because rapid's integers favour small values.
func below(t *rapid.T, n int) int {
	const span = 64
	value := 0
	for range 6 {
		value *= 2
		if coin.Draw(t, "bit") {
			value++
		}
	}
	return value * n / span
}

var coin = rapid.Bool()

func oneIn(t *rapid.T, n int) bool { return below(t, n) == n-1 }

// drawPause is up to limit, and often within a few round trips.
func drawPause(t *rapid.T, limit time.Duration) time.Duration {
	return oneOf(t, hop, limit/32, limit/32) * time.Duration(below(t, 32))
}

// drawTimeout is when a call is cancelled: mostly never.
func drawTimeout(t *rapid.T) time.Duration {
	if !oneIn(t, 3) {
		return never
	}
	return oneOf(t, hop, hop, lease/16) * time.Duration(below(t, 16))
}

func drawList[T any](t *rapid.T, most int, draw func(*rapid.T) T) []T {
	list := make([]T, below(t, most+1))
	for i := range list {
		list[i] = draw(t)
	}
	return list
}
