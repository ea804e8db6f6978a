package scheduler_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

const (
	nodes = 3
	name  = "job"

	instant = 20 * time.Millisecond // enough for a read that is asked for, or a first back-off
	aWhile  = time.Second           // enough for a poll, or any back-off
)

var (
	round  = record.Round{Generation: 1}
	ballot = record.Ballot{Number: 1, Nonce: 1}

	errDown     = errors.New("down")
	errNoQuorum = &quorum.Failure{Names: []string{"a", "b", "c"}, Causes: []error{errDown, errDown, nil}}
)

// A transcript plays events to a scheduler as its driver would, and writes down the output.
type transcript struct {
	t         *testing.T
	core      *scheduler.Scheduler
	header    record.Header // of the latch
	now       scheduler.Conditions
	noQuorum  error
	unchecked []string

	calls   map[string]*scheduler.Call
	callers map[*scheduler.Call]string
	holders map[*scheduler.Handle]string
	handles map[string]*scheduler.Handle
	bundles []record.Element

	// The operations that were started last.
	arrive *scheduler.Arrive
	change *scheduler.Change
	poll   *scheduler.Poll
}

// newTranscript starts with a latch of the given count, on which the group has the handle "waiter".
func newTranscript(t *testing.T, count int, adjust ...func(*record.Header)) *transcript {
	t.Helper()
	x := &transcript{
		t:       t,
		core:    scheduler.New(script.GroupID(1), nodes),
		header:  record.Header{Round: round, Count: count, TTL: time.Hour},
		now:     scheduler.Conditions{Now: 1, NodeTime: 1, ClockSynced: true, Jitter: 0.5},
		calls:   map[string]*scheduler.Call{},
		callers: map[*scheduler.Call]string{},
		holders: map[*scheduler.Handle]string{},
		handles: map[string]*scheduler.Handle{},
	}
	for range nodes {
		x.now.Nodes = append(x.now.Nodes, &quorum.NodeState{})
	}
	for _, change := range adjust {
		change(&x.header)
	}
	x.calling("attach", scheduler.Call{FailFast: true})
	x.expect("read for attach")
	x.reads(x.view(0))
	x.joins("waiter", x.view(0))
	x.unchecked = nil
	return x
}

func (x *transcript) view(arrived int) register.View {
	return register.View{Header: x.header, Arrived: arrived}
}

// Events.

func (x *transcript) calling(caller string, call scheduler.Call) {
	if call.Name == "" {
		call.Name = name
	}
	x.calls[caller] = &call
	x.callers[&call] = caller
	var noQuorum error
	if call.FailFast {
		noQuorum = x.noQuorum
	}
	x.core.Submit(&call, x.now.Now, noQuorum)
}

func (x *transcript) countsDown(callers ...string) {
	for _, caller := range callers {
		x.calling(caller, scheduler.Call{From: x.handles["waiter"], Arrival: &scheduler.Arrival{}})
	}
}

func (x *transcript) arrives(id string) {
	x.calling(id, scheduler.Call{From: x.handles["waiter"], Arrival: &scheduler.Arrival{Element: record.Named(id)}})
}

func (x *transcript) repeats(caller string) {
	x.calling(caller, scheduler.Call{From: x.handles["waiter"], Arrival: x.calls[caller].Arrival})
}

func (x *transcript) edits(caller string) {
	x.calling(caller, scheduler.Call{From: x.handles["waiter"]})
}
func (x *transcript) counts(caller string)  { x.calling(caller, scheduler.Call{FailFast: true}) }
func (x *transcript) givesUp(caller string) { x.core.Withdraw(x.calls[caller], x.noQuorum) }

func (x *transcript) joins(holder string, v register.View) {
	h := &scheduler.Handle{Name: name, Header: v.Header}
	x.handles[holder] = h
	x.holders[h] = holder
	x.core.AddHandle(h, &v)
	x.writeDown()
}

func (x *transcript) stores(result register.Arrivals) { x.core.Arrived(x.arrive, result, nil, x.now) }
func (x *transcript) arriveFails(err error) {
	x.core.Arrived(x.arrive, register.Arrivals{}, err, x.now)
}
func (x *transcript) reads(v register.View) {
	x.core.Changed(x.change, scheduler.Result{View: &v}, x.now)
}
func (x *transcript) changeFails(err error) {
	x.core.Changed(x.change, scheduler.Result{Err: err}, x.now)
}

// notifies is a node's word that the round is complete.
func (x *transcript) notifies(node int, accepted record.Ballot) {
	n := record.Notification{Name: name, Accepted: accepted, Complete: round}
	x.core.Notified(node, quorum.Vote{State: x.now.Nodes[node]}, n, x.now)
}

func (x *transcript) polls(replies ...quorum.Reply[record.Changed]) {
	x.core.Polled(replies, x.now.Now)
}

// passes lets time go by, and wakes the scheduler only when it has asked for that.
func (x *transcript) passes(d time.Duration) {
	x.run()
	end := x.now.Now.Add(d)
	for x.now.Now < end {
		x.now.Now = min(x.core.NextTick(), end)
		x.now.NodeTime = clock.NodeTime(1).Add(x.now.Now.Sub(1))
		x.run()
	}
}

// Output.

// expect ends a batch of events, and checks all the output since the last expect.
func (x *transcript) expect(want ...string) {
	x.t.Helper()
	x.run()
	if !slices.Equal(x.unchecked, want) {
		x.t.Fatalf("got:\n\t%s\nwant:\n\t%s", strings.Join(x.unchecked, "\n\t"), strings.Join(want, "\n\t"))
	}
	x.unchecked = nil
}

func (x *transcript) expectNothing() {
	x.t.Helper()
	x.expect()
}

func (x *transcript) run() {
	x.writeDown()
	x.core.Tick(x.now.Now)
	x.writeDown()
	if x.core.CanDispatch() {
		x.core.Dispatch(x.now, x.noQuorum)
	}
	x.writeDown()
}

func (x *transcript) writeDown() {
	note := func(format string, args ...any) { x.unchecked = append(x.unchecked, fmt.Sprintf(format, args...)) }
	out := &x.core.Output
	for _, update := range out.Updates {
		note("%s: %s", x.holders[update.Handle], describeUpdate(update))
	}
	for _, answer := range out.Answers {
		note("answer %s: %s", x.callers[answer.Call], describeResult(answer.Result))
	}
	for _, op := range out.Cancels {
		note("cancel the operation for %s", x.callersOf(op))
	}
	for _, op := range out.Arrives {
		x.arrive = op
		note("send %s for %s", x.describeElements(op.Elements), x.callersOf(&op.Operation))
	}
	for _, op := range out.Changes {
		x.change = op
		note("read for %s", x.callersOf(&op.Operation))
	}
	for _, op := range out.Polls {
		x.poll = op
		note("poll since %v", op.Since)
	}
	for _, latch := range out.Unwatches {
		note("unwatch %s", latch)
	}
	out.Reset()
}

func (x *transcript) callersOf(op *scheduler.Operation) string {
	if len(op.Calls) == 0 {
		return "the handles"
	}
	var callers []string
	for _, call := range op.Calls {
		callers = append(callers, x.callers[call])
	}
	return strings.Join(callers, ", ")
}

// describeElements calls the bundles A, B and so on, and gives their number of count-downs.
func (x *transcript) describeElements(elements []record.Element) string {
	var texts []string
	for _, element := range elements {
		if id, ok := record.IDOf(element); ok {
			texts = append(texts, "id "+id)
			continue
		}
		if !slices.Contains(x.bundles, element) {
			x.bundles = append(x.bundles, element)
		}
		letter := 'A' + slices.Index(x.bundles, element)
		texts = append(texts, fmt.Sprintf("bundle %c of %d", letter, record.Summary{}.With(element).Arrivals()))
	}
	return strings.Join(texts, ", ")
}

var outcomes = map[record.Outcome]string{
	record.Running:        "running",
	record.Opened:         "opened",
	record.Aborted:        "aborted",
	record.DeadlinePassed: "overdue",
	record.Reset:          "reset",
}

func describeUpdate(u scheduler.Update) string {
	switch {
	case u.Err != nil:
		return describeError(u.Err)
	case !u.Final():
		return fmt.Sprint(u.Left, " left")
	}
	return strings.TrimSpace(outcomes[u.Outcome] + " " + u.Reason)
}

func describeResult(r scheduler.Result) string {
	switch {
	case r.Err != nil:
		return describeError(r.Err)
	case r.UnknownID:
		return "unknown id"
	case r.View != nil:
		return outcomes[r.View.OutcomeOf(round)]
	case r.Counted:
		return "counted"
	}
	return "past zero"
}

func describeError(err error) string {
	if errors.Is(err, errNoQuorum) {
		return "no quorum"
	}
	return "error"
}
