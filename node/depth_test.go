package node

import (
	"testing"
	"time"
)

func TestPipelinesAreDeepOnlyForDistantNodes(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		roundTrip, batchTime, lease time.Duration
		least, most                 time.Duration // of the node's time on one pipeline
	}{
		"near":             {roundTrip: ms / 10, batchTime: 2 * ms, lease: time.Minute, most: 4 * ms},
		"near, and busy":   {roundTrip: ms / 10, batchTime: 50 * ms, lease: time.Minute, most: 100 * ms},
		"distant":          {roundTrip: 40 * ms, batchTime: 2 * ms, lease: time.Minute, least: 40 * ms, most: 80 * ms},
		"very distant":     {roundTrip: 900 * ms, batchTime: 5 * ms, lease: time.Minute, least: 100 * ms, most: 150 * ms},
		"with short lease": {roundTrip: 40 * ms, batchTime: 2 * ms, lease: 200 * ms, most: 25 * ms},
	} {
		depth := minDepth
		var work time.Duration
		for range 10 {
			work = time.Duration(depth) * c.batchTime
			depth = nextDepth(depth, pipelineTiming{batches: depth, batchTime: c.batchTime, took: c.roundTrip + work}, c.lease)
		}
		if work < c.least || work > c.most {
			t.Errorf("%s: a pipeline takes the node %v, want %v to %v", name, work, c.least, c.most)
		}
	}
}
