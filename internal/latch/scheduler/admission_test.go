package scheduler_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
)

// An openLoop offers a scheduler jobs at a fixed rate. Each job makes two calls on a name of
// its own, the second from a handle, and each operation takes one step.
type openLoop struct {
	core     *scheduler.Scheduler
	now      scheduler.Conditions
	timeout  time.Duration // of a job, or zero
	inFlight []*scheduler.Change
	waiting  map[*scheduler.Call]clock.Time // since when its job has run
	offered  int
	finished int
}

const step = 100 * time.Millisecond

func newOpenLoop(timeout time.Duration) *openLoop {
	return &openLoop{
		core:    scheduler.New(1, nodes),
		now:     scheduler.Conditions{Now: 1, NodeTime: 1, ClockSynced: true},
		timeout: timeout,
		waiting: map[*scheduler.Call]clock.Time{},
	}
}

// run returns how many jobs finish in so many steps.
func (l *openLoop) run(steps, jobsPerStep int) (finished int) {
	l.finished = 0
	for range steps {
		l.now.Now = l.now.Now.Add(step)
		l.giveUp()
		l.complete()
		for range jobsPerStep {
			l.offered++
			l.submit(&scheduler.Call{Name: strconv.Itoa(l.offered), Timeout: l.timeout}, l.now.Now)
		}
		l.core.Dispatch(l.now, nil)
		l.inFlight = append(l.inFlight[:0], l.core.Output.Changes...)
		l.core.Output.Reset()
	}
	return l.finished
}

func (l *openLoop) submit(call *scheduler.Call, began clock.Time) {
	l.waiting[call] = began
	l.core.Submit(call, l.now.Now, nil)
}

func (l *openLoop) giveUp() {
	for call, began := range l.waiting {
		if l.timeout != 0 && l.now.Now.Sub(began) >= l.timeout {
			delete(l.waiting, call)
			l.core.Withdraw(call, nil)
		}
	}
}

func (l *openLoop) complete() {
	view := &register.View{Header: record.Header{Round: round, Count: 1, TTL: time.Hour}}
	for _, op := range l.inFlight {
		l.core.Changed(op, scheduler.Result{View: view}, l.now)
	}
	for _, answer := range l.core.Output.Answers {
		began := l.waiting[answer.Call]
		delete(l.waiting, answer.Call)
		if answer.Call.From != nil {
			l.finished++
			continue
		}
		handle := &scheduler.Handle{Name: answer.Call.Name, Header: view.Header}
		l.submit(&scheduler.Call{Name: handle.Name, From: handle}, began)
	}
}

// capacity returns how many operations a scheduler has in flight at most.
func capacity() int {
	l := newOpenLoop(0)
	l.run(1, 5000)
	return len(l.inFlight)
}

// Checks: overload/begun-work-goes-first, overload/overdue-goes-last
func TestOverloadLeavesTheRateAsItIs(t *testing.T) {
	const steps = 10
	peak := capacity() / 2
	for _, timeout := range []time.Duration{0, 6 * step} {
		l := newOpenLoop(timeout)
		l.run(steps, 2*peak)
		finished := l.run(steps, 2*peak)
		if finished < steps*peak*9/10 {
			t.Errorf("with a timeout of %v, %d jobs have finished, of %d at the peak", timeout, finished, steps*peak)
		}
	}
}

func TestCallsThatAreGivenUpLeaveNothingBehind(t *testing.T) {
	l := newOpenLoop(0)
	l.run(1, capacity())
	call := &scheduler.Call{Name: "late"}
	l.core.Submit(call, l.now.Now, nil)
	l.core.Withdraw(call, nil)
	if l.core.Knows(call.Name) {
		t.Error("its name waits for a turn")
	}
}

func TestBegunWorkDoesNotStarveANewName(t *testing.T) {
	l := newOpenLoop(0)
	for i := range 2 * capacity() {
		name := "begun " + strconv.Itoa(i)
		l.submit(&scheduler.Call{Name: name, From: &scheduler.Handle{Name: name}}, l.now.Now)
	}
	l.run(1, 1)
	for _, op := range l.inFlight {
		if op.Calls[0].From == nil {
			return
		}
	}
	t.Error("the new name has had no turn")
}
