package clock

import "time"

// A NodeTime is a reading of a Redis server's clock, in microseconds since 1970.
type NodeTime int64

// Add returns the time d after t.
func (t NodeTime) Add(d time.Duration) NodeTime { return t + NodeTime(d.Microseconds()) }

// Sub returns the time from u to t.
func (t NodeTime) Sub(u NodeTime) time.Duration { return time.Duration(t-u) * time.Microsecond }

// An Offset is an estimate of how a node's clock relates to ours. The zero
// Offset knows nothing.
type Offset struct {
	Zero  NodeTime // what the node's clock showed when ours showed zero
	error time.Duration
	taken Time
}

// Refine takes in that the node's clock showed shown at some moment between
// sent and received. A slow reply says little, so it replaces the estimate only
// once the clocks may have drifted further apart than the reply is vague.
func (o Offset) Refine(sent, received Time, shown NodeTime) Offset {
	vague := received.Sub(sent) / 2
	if o.taken != 0 && vague > o.error+received.Sub(o.taken)/100 {
		return o
	}
	return Offset{Zero: shown.Add(-time.Duration(sent) - vague), error: vague, taken: received}
}
