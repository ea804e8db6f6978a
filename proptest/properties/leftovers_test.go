package properties

import (
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/proptest"
)

const stateKey = "{quorate}:state"

// awaitCleanNodes checks that, once the faults are over, every node comes back
// into service (G5) and keeps nothing of a lock (L6), a latch (A7) or a closed
// group. The runner's patience bounds the wait.
func awaitCleanNodes(r *proptest.Run) {
	<-r.Healed()
	for {
		left := leftovers(r)
		if len(left) == 0 {
			return
		}
		r.Logf("left over: %q", left)
		sleep(r.Context(), lease/2+time.Millisecond)
	}
}

func leftovers(r *proptest.Run) (left []string) {
	ctx := r.Context()
	status, err := r.Groups[0].Status(ctx)
	stopIfFailed(r)
	if err != nil {
		r.Fatalf("Status: %v", err)
	}
	for i, n := range status.Nodes {
		if !n.InService {
			left = append(left, n.Addr+" is out of service: "+n.Err.Error())
		}
		admin := r.Cluster.Admin(i)
		keys, keysErr := admin.Keys(ctx, "*").Result()
		fields, fieldsErr := admin.HKeys(ctx, stateKey).Result()
		stopIfFailed(r)
		if keysErr != nil || fieldsErr != nil {
			r.Fatalf("reading node %d: %v, %v", i, keysErr, fieldsErr)
		}
		groups := 0
		for _, name := range slices.Concat(keys, fields) {
			if strings.HasPrefix(name, "g:") {
				if groups++; groups <= len(r.Groups) {
					continue
				}
			}
			// The fields of the namespace itself have no prefix.
			if name != stateKey && strings.Contains(name, ":") {
				left = append(left, n.Addr+" has "+name)
			}
		}
	}
	return left
}
