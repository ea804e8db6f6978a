package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A Status describes a group's nodes at one moment.
type Status struct {
	Namespace string
	Lease     time.Duration // the namespace's
	Nodes     []NodeStatus  // in the order of the Config
	// Spare is how many more nodes may fail. A node may be restarted while it is
	// above zero. Below zero there is no quorum.
	Spare int
}

// A NodeStatus describes one node.
type NodeStatus struct {
	Addr         string
	Reachable    bool
	RoundTrip    time.Duration
	InService    bool      // it counts for locks and latches
	SitsOutUntil time.Time // zero unless it is waiting out a possible loss of data
	Retired      bool      // other clients list another node in its place
	Err          error     // why it is not in service
	Version      string    // such as "redis 7.0.15"
	Warnings     []string  // risky settings
}

// Status asks every node how it is. It fails only if ctx ends or the group is closed.
func (g *Group) Status(ctx context.Context) (Status, error) {
	status := Status{Namespace: string(g.namespace), Lease: g.link.Lease, Nodes: make([]NodeStatus, len(g.nodes)), Spare: -quorum.Majority(len(g.nodes))}
	replies := make([]link.Reply[map[string]string], len(g.nodes))
	var asking sync.WaitGroup
	for i, n := range g.nodes {
		asking.Go(func() {
			began := time.Now()
			reply, err := link.One(ctx, g.link, i, store.Info())
			replies[i], status.Nodes[i] = reply, NodeStatus{Addr: n.String(), Err: err}
			if err == nil {
				status.Nodes[i].RoundTrip = time.Since(began)
			}
		})
	}
	asking.Wait()
	for i, n := range g.nodes {
		s := &status.Nodes[i]
		if err := ctx.Err(); err != nil || errors.Is(s.Err, ErrClosed) {
			return Status{}, cmp.Or(err, ErrClosed)
		}
		s.Reachable = s.Err == nil || errors.Is(s.Err, store.ErrRefused) || quorum.Permanent(s.Err)
		if s.Err != nil {
			continue
		}
		s.Err = link.Trouble(n, link.Latches)
		sitting, _ := errors.AsType[sitOut](s.Err)
		s.InService, s.SitsOutUntil, s.Retired = s.Err == nil, sitting.until, errors.Is(s.Err, link.ErrRetired)
		status.Lease = max(status.Lease, replies[i].Standing.Marker.Lease)
		s.Version, s.Warnings = version(replies[i].Value), warnings(replies[i].Value, n.Zero().Sub(g.link.NodeTime(0)), status.Lease)
		if s.InService {
			status.Spare++
		}
	}
	return status, nil
}

func version(info map[string]string) string {
	for _, server := range []string{"valkey", "redis"} { // Valkey also claims a version of Redis
		if number := info[server+"_version"]; number != "" {
			return server + " " + number
		}
	}
	return ""
}

func warnings(info map[string]string, skew, lease time.Duration) (all []string) {
	limit, _ := strconv.ParseFloat(info["maxmemory"], 64)
	used, _ := strconv.ParseFloat(info["used_memory"], 64)
	if policy := info["maxmemory_policy"]; limit > 0 && strings.HasPrefix(policy, "allkeys") {
		all = append(all, "maxmemory-policy "+policy+" may evict locks and latches; use noeviction or a volatile policy")
	}
	if limit > 0 && used > 0.9*limit {
		all = append(all, fmt.Sprintf("memory is at %.0f%% of maxmemory", 100*used/limit))
	}
	if info["rdb_last_bgsave_status"] == "err" || info["aof_last_write_status"] == "err" {
		all = append(all, "the last write to disk failed, which can make the node refuse writes")
	}
	if skew.Abs() > lease/2 {
		all = append(all, fmt.Sprintf("its clock is %v off the others; keep it within a lease", skew.Abs().Round(time.Millisecond)))
	}
	return all
}
