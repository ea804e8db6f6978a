package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/actor"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/membership/planner"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// joinGrace is how long Join waits for the other nodes once a majority is in service.
const joinGrace = 250 * time.Millisecond

// A probe asks the nodes for their markers, or writes those. The markers come by way of
// Observe. A reply's value is of use only for script.Check: whether the node stores latches.
type probe = quorum.FanOut[bool]

// A probeResult is what a probe has shown, and what follows from it.
type probeResult struct {
	nextSteps
	answered []int
	causes   []error // one per node: why it has not answered
}

// Join checks the nodes and reconciles their markers with the group's list. It returns
// the namespace's lease, and the nodes that have answered. It gives up on any bad
// configuration, and without a majority.
func (m *Membership) Join(ctx context.Context) (lease time.Duration, answered []int, err error) {
	check := probe{Call: script.Check(latches.IndexKey), Grace: joinGrace}
	result, err := m.reconcile(ctx, check, m.joinError)
	m.joinProbe = result

	initIsUnfinished := m.isInit && result.ProbeAgain
	unfinished := result.lease == 0 || initIsUnfinished
	if err == nil && unfinished {
		err = fmt.Errorf("%w: the nodes keep changing while the namespace is being started", errs.ErrNoQuorum)
	}
	return result.lease, result.answered, err
}

// joinError returns why Join cannot go on after a probe, or nil.
func (m *Membership) joinError(result probeResult) error {
	var absent []string
	for i, n := range m.group.Nodes {
		for _, cause := range []error{result.causes[i], n.State().Excluded} {
			if errors.Is(cause, errs.ErrConfig) {
				return fmt.Errorf("%s: %w", n, cause)
			}
		}
		if result.causes[i] != nil {
			absent = append(absent, fmt.Sprintf("%s: %v", n, result.causes[i]))
		}
	}
	size := len(m.group.Nodes)
	// Rule: shards/first-fixes-their-number#join
	startsShards := m.group.Sharded && result.lease == 0
	switch {
	case quorum.MajorityImpossible(size, len(absent)):
		return m.group.Failure(result.causes)
	case m.isInit && len(absent) > 0:
		return fmt.Errorf("%w: Init needs all %d nodes (%s)", errs.ErrNoQuorum, size, strings.Join(absent, "; "))
	case startsShards && result.causes[0] != nil:
		return fmt.Errorf("%w: a first start with Shards needs the first of them (%s)", errs.ErrNoQuorum, absent[0])
	}
	return nil
}

// refresh reconciles the markers for a group that has joined. It fails only when the group is being closed.
func (m *Membership) refresh(ctx context.Context) (probeResult, error) {
	ping := probe{Call: asProbe(script.Ping()), Grace: quorum.Timeout}
	return m.reconcile(ctx, ping, func(probeResult) error { return nil })
}

// reconcile probes the nodes and writes their markers, until the planner has nothing
// more to write or check fails. It returns the last probe's result.
func (m *Membership) reconcile(ctx context.Context, p probe, check func(probeResult) error) (probeResult, error) {
	for probes := 1; ; probes++ {
		result, err := m.runProbe(ctx, p)
		if err != nil {
			return result, err
		}
		if err := check(result); err != nil {
			return result, err
		}
		if !result.ProbeAgain || probes == planner.MaxProbes {
			return result, nil
		}
		p = probeAfter(result, p.Grace)
	}
}

// probeAfter returns the probe that carries a plan's writes.
func probeAfter(last probeResult, grace time.Duration) probe {
	writes := map[int]script.TypedCall[bool]{}
	for node, marker := range last.Writes {
		writes[node] = asProbe(script.WriteMarker(marker))
	}
	return probe{
		Call:    asProbe(script.Ping()),
		PerNode: writes,
		Only:    last.answered, // a silent node is waited for only once
		Grace:   grace,
	}
}

func asProbe(call script.TypedCall[script.None]) script.TypedCall[bool] {
	return script.Ignoring[bool](call.Call)
}

func (m *Membership) runProbe(ctx context.Context, p probe) (probeResult, error) {
	p.Probe = true
	p.Decide = m.decideProbe
	replies, err := quorum.Gather(ctx, m.group, p)
	if err != nil {
		return probeResult{}, err
	}

	oldClients := m.findOldClients(ctx, replies)
	if err := ctx.Err(); err != nil {
		return probeResult{}, err
	}

	var result probeResult
	for _, n := range m.group.Nodes {
		result.causes = append(result.causes, cmp.Or(n.State().Down, n.NoReply(quorum.Timeout)))
	}
	var withLatches []int
	for _, reply := range replies {
		result.causes[reply.Node] = reply.Err
		if reply.Err == nil {
			result.answered = append(result.answered, reply.Node)
		}
		if reply.Value {
			withLatches = append(withLatches, reply.Node)
		}
	}
	slices.Sort(result.answered)

	reply := make(chan nextSteps, 1)
	ended := probeEnded{answered: result.answered, withLatches: withLatches, oldClients: oldClients, reply: reply}
	// The actor outlives every probe, and answers at once.
	result.nextSteps, _ = actor.Ask[message](context.Background(), m.actor, ended, reply)
	m.longestRoundTrip.Store(int64(result.longestRoundTrip))
	return result, nil
}

// decideProbe waits for every node unless the namespace is in service, as only all
// nodes together can start it.
func (m *Membership) decideProbe(replies []quorum.Reply[bool]) quorum.Decision {
	if m.isInit {
		return quorum.NeedMore
	}
	answered := quorum.Count(replies, func(r *quorum.Reply[bool]) bool { return r.Err == nil })
	if answered >= quorum.Majority(len(m.group.Nodes)) && slices.ContainsFunc(replies, showsNamespaceInService) {
		return quorum.WaitGracePeriod
	}
	return quorum.NeedMore
}

func showsNamespaceInService(reply quorum.Reply[bool]) bool {
	if reply.Err != nil {
		return false
	}
	marker := &reply.State.Marker
	serves := marker.CaughtUp || marker.QuarantineOver(reply.Now)
	return serves && !marker.MembersAreCopied
}
