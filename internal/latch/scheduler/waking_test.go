package scheduler_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/site"
)

type pollReply = quorum.Reply[record.Changed]

func TestA2OwnLastArrivalOpens(t *testing.T) {
	x := newTranscript(t, 1)
	x.countsDown("ann")
	x.expect("send bundle A of 1 for ann")
	x.countsDown("bob")
	x.stores(register.Arrivals{Counted: true, Opened: true})
	x.expect("waiter: opened", "answer ann: counted", "send bundle B of 1 for bob")
	x.stores(register.Arrivals{}) // somebody has reset it
	x.expect("answer bob: past zero")
}

// Checks: latch/majority-must-notify
func TestA2NotificationsOfAMajorityOpenWithoutARead(t *testing.T) {
	x := newTranscript(t, 1)
	x.notifies(0, ballot)
	x.notifies(0, ballot)
	x.expectNothing()
	x.notifies(2, ballot)
	x.passes(aWhile)
	x.expect("waiter: opened")
}

// Checks: latch/notification-must-count
func TestA1NotificationsThatAreNoMajorityLeadToARead(t *testing.T) {
	inQuarantine := &quorum.NodeState{Quarantine: [quorum.Primitives]error{quorum.Latches: errDown}}
	for what, notify := range map[string]func(*transcript){
		"one node": func(x *transcript) { x.notifies(0, ballot) },
		"two ballots": func(x *transcript) {
			x.notifies(0, ballot)
			x.notifies(1, record.Ballot{Number: 2, Nonce: 1})
		},
		"a node that was in quarantine": func(x *transcript) {
			x.now.Nodes[0] = inQuarantine
			x.notifies(0, ballot)
			x.now.Nodes[0] = &quorum.NodeState{}
			x.notifies(1, ballot)
		},
		"a node that has been excluded since": func(x *transcript) {
			x.notifies(0, ballot)
			x.now.Nodes[0] = &quorum.NodeState{Excluded: quorum.ErrRetired}
			x.notifies(1, ballot)
		},
	} {
		t.Run(what, func(t *testing.T) {
			x := newTranscript(t, 1)
			notify(x)
			x.passes(instant)
			x.expect("read for the handles")
			x.reads(x.view(1))
			x.expect("waiter: opened")
		})
	}
}

func TestChangedHeaderIsReadAtOnce(t *testing.T) {
	x := newTranscript(t, 1)
	x.core.Notified(0, quorum.Vote{State: x.now.Nodes[0]}, record.Notification{Name: name, Accepted: ballot}, x.now)
	x.expect("read for the handles")
	x.reads(x.view(0).After(register.Reset(round)))
	x.expect("waiter: reset")
}

func TestA2NotificationDuringAReadLeadsToAnother(t *testing.T) {
	x := newTranscript(t, 1)
	x.counts("count")
	x.expect("read for count")
	x.notifies(0, ballot)
	x.passes(instant)
	x.reads(x.view(0))
	x.expect("waiter: 1 left", "answer count: running", "read for the handles")
}

func TestA2PollMakesUpForALostPush(t *testing.T) {
	x := newTranscript(t, 1)
	x.passes(aWhile)
	x.expect("poll since [0 0 0]")
	x.polls(pollReply{Node: 0, Now: 7}, pollReply{Node: 1, Now: 8, Value: record.Changed{Names: []string{"another"}}})
	x.passes(aWhile)
	x.expect("poll since [7 8 0]")
	x.polls(pollReply{Node: 2, Now: 9, Value: record.Changed{Names: []string{name}}})
	x.expect("read for the handles")
	x.reads(x.view(1))
	x.expect("waiter: opened")
}

func TestA2NodeChangePollsAtOnce(t *testing.T) {
	x := newTranscript(t, 1)
	x.core.NodeChanged(x.now.Now)
	x.expect("poll since [0 0 0]")
	site.Equal(t, "names", fmt.Sprint(x.poll.Names), "[job]")
}

func TestA2ManyLatchesAreNamedOnlyIfMoreHaveChanged(t *testing.T) {
	const latches = 200
	x := newTranscript(t, 1)
	for i := range latches - 1 {
		x.calling("attach", scheduler.Call{Name: strconv.Itoa(i)})
	}
	x.passes(aWhile)
	site.Equal(t, "names and limit", [2]int{len(x.poll.Names), x.poll.Limit}, [2]int{0, latches})
	x.unchecked = nil
	x.polls(pollReply{Node: 0, Now: 7, Value: record.Changed{Many: true}}, pollReply{Node: 1, Now: 8})
	x.expect("poll since [0 8 0]")
	site.Equal(t, "names", len(x.poll.Names), latches)
}

// Checks: latch/poll-covers-new-watches
func TestA2LatchThatMissedAPollIsRead(t *testing.T) {
	x := newTranscript(t, 1)
	x.passes(aWhile)
	x.expect("poll since [0 0 0]")
	x.calling("attach", scheduler.Call{Name: "late"})
	x.expect("read for attach")
	v := x.view(0)
	x.reads(v)
	late := &scheduler.Handle{Name: "late", Header: v.Header}
	x.holders[late] = "late"
	x.core.AddHandle(late, &v)
	x.expect("late: 1 left", "answer attach: running")
	x.polls(pollReply{Node: 0, Now: 7}, pollReply{Node: 1, Now: 8})
	x.expect("read for the handles")
	site.Equal(t, "the latch", x.change.Name, "late")
}

func TestA7AbandonedLatchIsUnwatched(t *testing.T) {
	x := newTranscript(t, 1)
	x.core.RemoveHandle(x.handles["waiter"])
	x.passes(aWhile)
	x.expect("unwatch job")
	site.Equal(t, "the next tick", x.core.NextTick(), clock.Never)
}

func TestWaitReadsSoon(t *testing.T) {
	x := newTranscript(t, 1)
	x.core.Waiting(x.handles["waiter"], x.now.Now)
	x.passes(instant)
	x.expect("read for the handles")
}

func TestA7KeepAliveReadsWithinTheTTL(t *testing.T) {
	x := newTranscript(t, 1, func(h *record.Header) { h.TTL = 200 * time.Millisecond })
	for range 3 {
		x.passes(x.header.KeepAlive())
		x.expect("read for the handles")
		x.reads(x.view(0))
		x.expect("waiter: 1 left")
	}
}

func TestDeadlineIsReadWhenItPasses(t *testing.T) {
	x := newTranscript(t, 1, func(h *record.Header) { h.Deadline = clock.NodeTime(0).Add(3 * instant) })
	x.passes(2 * instant)
	x.expectNothing()
	x.passes(2 * instant)
	x.expect("read for the handles")
	x.reads(x.view(0).After(register.FailIfPastDeadline(x.now.NodeTime)))
	x.expect("waiter: overdue")
}

func TestA5JoiningAnOpenLatchOpens(t *testing.T) {
	x := newTranscript(t, 1)
	x.counts("attach")
	x.expect("read for attach")
	x.reads(x.view(1))
	x.joins("latecomer", x.view(1))
	x.expect("waiter: opened", "latecomer: opened", "answer attach: opened")
}

func TestA7ClosedHandleHearsNothingAndTheLastLeavesNoTimer(t *testing.T) {
	x := newTranscript(t, 1)
	x.joins("second", x.view(0))
	x.joins("third", x.view(0))
	x.core.RemoveHandle(x.handles["waiter"])
	x.core.RemoveHandle(x.handles["waiter"])
	x.expect("second: 1 left", "third: 1 left")
	x.notifies(0, ballot)
	x.notifies(1, ballot)
	x.expect("second: opened", "third: opened")
	next := x.core.NextTick()
	if next != clock.Never {
		t.Fatalf("something is due at %v", next)
	}
}
