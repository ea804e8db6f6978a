package node

import "time"

// A pipeline's depth is how many batches it may have. A deep one keeps a distant node
// at work, and a lock's next request has to wait for all of it.
const (
	minDepth = 2 // it takes two to see how long a batch takes
	maxDepth = 64

	// A node's time on one pipeline is bounded by each of these.
	maxWorkInRoundTrips = 2
	maxWork             = 150 * time.Millisecond
	pipelinesPerLease   = 8
)

// A pipelineTiming is what a pipeline of several batches has shown.
type pipelineTiming struct {
	batches int
	// batchTime is from the start of one batch to that of the next, by the node's clock. It
	// includes the node's work for others, so a node that is busy is not taken for distant.
	batchTime time.Duration
	took      time.Duration
}

// nextDepth returns the depth that follows a pipeline. It at most doubles, since that
// pipeline's batches may have been lighter than most.
func nextDepth(depth int, last pipelineTiming, lease time.Duration) int {
	batchTime := max(last.batchTime, time.Microsecond)
	roundTrip := last.took - time.Duration(last.batches)*batchTime
	work := min(maxWorkInRoundTrips*roundTrip, maxWork, lease/pipelinesPerLease)
	return max(minDepth, min(int(work/batchTime), 2*depth, maxDepth))
}
