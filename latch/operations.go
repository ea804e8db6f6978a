package latch

import (
	"context"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
)

func (d *driver) startArrive(op *scheduler.Arrive) context.CancelFunc {
	return d.loop.Go(func(ctx context.Context) message {
		result, err := d.register.Arrive(ctx, op.Name, op.Header, op.Elements)
		return arriveCompleted{operation: op, result: result, err: err}
	})
}

func (d *driver) startChange(op *scheduler.Change) context.CancelFunc {
	change := register.Change{Creates: op.Creates, Known: op.Known}
	var edits []*request
	wantsSample := false
	for _, call := range op.Calls {
		r := d.requests[call]
		wantsSample = wantsSample || r.wantsSample
		if r.edit != nil {
			edits = append(edits, r)
		}
		if r.expectedIDs != nil {
			change.ExpectedIDs = append(change.ExpectedIDs, r.expectedIDs)
		}
	}
	change.Edit = d.combine(edits)
	return d.loop.Go(func(ctx context.Context) message {
		return changeCompleted{operation: op, result: d.apply(ctx, op.Name, change, wantsSample)}
	})
}

// combine returns the edit that applies those of the requests in turn, between
// two runs of timeCheck. It leaves out those whose callers have left by the time that it runs.
func (d *driver) combine(edits []*request) register.Edit {
	return func(v register.View) record.Header {
		checkTime := timeCheck(d.group, &v)
		v = v.After(checkTime)
		for _, r := range edits {
			if !r.abandoned() {
				v = v.After(r.edit)
			}
		}
		return v.After(checkTime).Header
	}
}

// timeCheck fails a round whose deadline has passed, and deletes a latch whose result has expired.
func timeCheck(g *quorum.Group, v *register.View) register.Edit {
	now := nodeTime(g, v)
	return func(v register.View) record.Header {
		v = v.After(register.FailIfPastDeadline(now))
		return v.After(register.DeleteIfResultExpired(now, leasesPerTTL*g.Lease)).Header
	}
}

// nodeTime returns the median of the nodes' clocks. That is an estimate, which a jump of
// our own clock can spoil, so a node must also have shown such a time.
func nodeTime(g *quorum.Group, v *register.View) clock.NodeTime {
	return min(v.Now, g.NodeTime(g.Clock.Now()))
}

func (d *driver) apply(ctx context.Context, name string, change register.Change, wantsSample bool) scheduler.Result {
	if err := d.group.SyncClocks(ctx, quorum.Latches); err != nil {
		return scheduler.Result{Err: err}
	}
	view, err := d.register.Apply(ctx, name, change)
	if err != nil {
		return scheduler.Result{Err: err}
	}
	result := scheduler.Result{View: &view}
	if wantsSample {
		result.Missing = d.sampleMissing(ctx, name, &view)
	}
	return result
}
