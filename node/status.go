package node

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/membership"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// A Status describes a group's nodes at one point in time.
type Status struct {
	Namespace string
	Lease     time.Duration // the namespace's
	Nodes     []NodeStatus  // in the order of the Config
	// Spare is how many more nodes may fail. A node may be restarted while it is
	// above zero. Below zero there is no quorum. Shards on one primary count as one.
	Spare int
}

// A NodeStatus describes one node.
type NodeStatus struct {
	Addr         string
	Primary      string // the server that it was last found on, if Addr is from a Cluster's or a Sentinel set's URL
	Reachable    bool
	RoundTrip    time.Duration
	InService    bool      // it counts for locks and latches
	SitsOutUntil time.Time // zero unless it is in quarantine after a possible loss of data
	Retired      bool      // other clients list another node in its place; for good, unless SitsOutUntil is set
	Err          error     // why it is not in service
	Version      string    // such as "redis 7.0.15"
	Warnings     []string  // risky settings
}

// Status asks every node how it is. It fails only if ctx ends or the group is closed.
func (g *Group) Status(ctx context.Context) (Status, error) {
	infos := make([]nodeInfo, len(g.nodes))
	var asking sync.WaitGroup
	for i, n := range g.nodes {
		asking.Go(func() { infos[i] = n.askForInfo(ctx) })
	}
	asking.Wait()
	if err := ctx.Err(); err != nil {
		return Status{}, err
	}

	status := Status{Namespace: string(g.namespace), Lease: g.inner.Lease}
	for i, info := range infos {
		if errors.Is(info.err, ErrClosed) {
			return Status{}, ErrClosed
		}
		status.Lease = max(status.Lease, info.lease)
		status.Nodes = append(status.Nodes, g.nodes[i].status(info, status.Lease))
	}
	status.Spare = g.spare(status.Nodes)
	return status, nil
}

func (g *Group) spare(nodes []NodeStatus) int {
	spare := -quorum.Majority(len(nodes))
	sharing := 0
	sharedPrimaries := map[string]bool{}
	for i, n := range nodes {
		if !n.InService {
			continue
		}
		spare++
		state := g.nodes[i].State()
		if state.SharedPrimary != nil {
			sharing++
			sharedPrimaries[state.Marker.Replid] = true
		}
	}
	if spare < 0 {
		return spare
	}
	return max(0, spare-sharing+len(sharedPrimaries)) // they still make a quorum
}

// A nodeInfo is a node's reply to INFO, or the reason why there is none.
type nodeInfo struct {
	fields    map[string]string
	lease     time.Duration // in its marker
	roundTrip time.Duration
	err       error
}

func (n *nodeActor) askForInfo(ctx context.Context) nodeInfo {
	began := time.Now()
	reply, err := quorum.AskNode(ctx, n.group.inner, n.index, script.Info())
	if err != nil {
		return nodeInfo{err: err}
	}
	return nodeInfo{fields: reply.Value, lease: reply.State.Marker.Lease, roundTrip: time.Since(began)}
}

func (n *nodeActor) status(info nodeInfo, lease time.Duration) NodeStatus {
	state := n.State()
	if info.err != nil {
		refused := errors.Is(info.err, script.ErrRefused) || errs.Permanent(info.err)
		answersProbes := state.Foreign && state.Down == nil
		return NodeStatus{Addr: n.String(), Primary: n.conn.Primary(), Reachable: refused || answersProbes, Err: info.err}
	}
	cause := state.OutOfService()
	skew := n.ClockOffset().Sub(n.group.inner.NodeTime(0))
	status := NodeStatus{
		Addr:      n.String(),
		Primary:   n.conn.Primary(),
		Reachable: true,
		RoundTrip: info.roundTrip,
		InService: cause == nil,
		Retired:   errors.Is(cause, quorum.ErrRetired),
		Err:       cause,
		Version:   version(info.fields),
		Warnings:  warnings(info.fields, skew, lease),
	}
	if n.subscriber.isRefused.Load() {
		status.Warnings = append(status.Warnings, "it refuses SUBSCRIBE, so waiters poll, and wake later")
	}
	if state.SharedPrimary != nil {
		status.Warnings = append(status.Warnings, state.SharedPrimary.Error())
	}
	if quarantine, ok := errors.AsType[*membership.Quarantine](cause); ok {
		status.SitsOutUntil = quarantine.Until
	}
	return status
}

func version(info map[string]string) string {
	for _, server := range []string{"valkey", "redis"} { // Valkey also reports a version of Redis
		number := info[server+"_version"]
		if number != "" {
			return server + " " + number
		}
	}
	return ""
}

func warnings(info map[string]string, skew, lease time.Duration) (all []string) {
	limit, _ := strconv.ParseFloat(info["maxmemory"], 64)
	used, _ := strconv.ParseFloat(info["used_memory"], 64)
	policy := info["maxmemory_policy"]
	if limit > 0 && strings.HasPrefix(policy, "allkeys") {
		all = append(all, "maxmemory-policy "+policy+" may evict locks and latches; use noeviction or a volatile policy")
	}
	if limit > 0 && used > 0.9*limit {
		all = append(all, fmt.Sprintf("memory is at %.0f%% of maxmemory", 100*used/limit))
	}
	if info["rdb_last_bgsave_status"] == "err" || info["aof_last_write_status"] == "err" {
		all = append(all, "the last write to disk failed, which can make the node refuse writes")
	}
	if skew.Abs() > lease/2 {
		rounded := skew.Abs().Round(time.Millisecond)
		all = append(all, fmt.Sprintf("its clock is %v off the others; keep it within a lease", rounded))
	}
	return all
}
