package register_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/repair"
	"github.com/quorate/quorate/internal/primitives"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

const (
	stageSpace = "stage"
	stageLatch = "latch"
	stageLease = 10 * time.Second
	stageTTL   = time.Minute
)

// A stage is three embedded nodes on which players move one at a time.
type stage struct {
	*testing.T
	proptest.Cluster
	ctx     context.Context // ends a schedule that makes no progress
	players script.GroupID
}

func onStage(t *testing.T, play func(*stage)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*stageTTL)
		defer cancel()
		s := &stage{T: t, Cluster: proptest.Simulated(t, 3), ctx: ctx}
		s.must(s.connect(s.NewClient()).Close())
		play(s)
	})
}

func (s *stage) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// connect starts a whole group, maintenance included.
func (s *stage) connect(client *proptest.Client) *node.Group {
	s.Helper()
	g, err := node.Connect(s.ctx, node.Config{Addrs: s.Addrs(), Dial: client.Dial, Namespace: stageSpace, Lease: stageLease})
	s.must(err)
	s.Cleanup(func() { g.Close() })
	return g
}

// A player is a register client whose every request runs at once, on nodes 0, 1
// and 2 in turn, unless the schedule says otherwise.
type player struct {
	*register.Client
	repair *repair.Client
	stage  *stage
	nodes  []*scriptedNode

	reaches []int
	only    map[string][]int // for these requests, in place of reaches
	before  func(request string, node int)

	turn chan struct{}            // held for a request, as a catch-up has many under way
	sent map[string][]script.Call // to the first node that it reaches
}

// via returns a new player that reaches only the given nodes.
func (s *stage) via(nodes ...int) *player {
	s.players++
	p := &player{stage: s, reaches: nodes, turn: make(chan struct{}, 1), only: map[string][]int{}, sent: map[string][]script.Call{}}
	g := &quorum.Group{ID: s.players, Clock: clock.New(), Lease: stageLease}
	for i := range s.Addrs() {
		n := &scriptedNode{player: p, index: i, sender: script.NewSender(primitives.Script(), script.Namespace(stageSpace), g.ID, ""), state: &quorum.NodeState{}}
		p.nodes, g.Nodes = append(p.nodes, n), append(g.Nodes, n)
	}
	p.Client = register.NewClient(g)
	p.repair = repair.NewClient(g)
	return p
}

func (s *stage) everywhere() *player { return s.via(0, 1, 2) }

// startUntil runs script until it is about to send request to a node. The
// function that it returns runs the script to its end.
func (p *player) startUntil(request string, node int, script func()) (finish func()) {
	p.stage.Helper()
	stopped, resumed, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	p.before = func(r string, n int) {
		if r == request && n == node {
			p.before = nil
			close(stopped)
			select {
			case <-resumed:
			case <-p.stage.ctx.Done():
			}
		}
	}
	go func() {
		defer close(done)
		script()
	}()
	select {
	case <-stopped:
	case <-done:
		p.stage.Fatalf("the player never sent %s to node %d", request, node)
	}
	return func() {
		close(resumed)
		<-done
	}
}

func (p *player) apply(edit register.Edit) (register.View, error) {
	return p.Apply(p.stage.ctx, stageLatch, register.Change{Edit: edit})
}

func (p *player) mustApply(edit register.Edit) *register.View {
	p.stage.Helper()
	v, err := p.apply(edit)
	p.stage.must(err)
	return &v
}

func (p *player) read() *register.View {
	p.stage.Helper()
	return p.mustApply(register.Keep)
}

// arrive reports whether the count-down is known to have succeeded.
func (p *player) arrive(latch *register.View) bool {
	result, err := p.Arrive(p.stage.ctx, stageLatch, &latch.Header, []record.Element{record.Named("ann")})
	return err == nil && result.Counted
}

// aimHigh makes the player's next ballot outbid all others of the schedule.
func (p *player) aimHigh() *player {
	for _, n := range p.nodes {
		n.run(record.Promise("elsewhere", record.Ballot{Number: 50, Nonce: 1}).Call)
	}
	_, err := p.StaleRead(p.stage.ctx, "elsewhere")
	p.stage.must(err)
	for _, n := range p.nodes { // or a catch-up would come across the ballot
		p.stage.must(p.stage.Admin(n.index).HDel(p.stage.ctx, "{"+stageSpace+"}:state", record.Prefix.Field("elsewhere")).Err())
	}
	return p
}

func creating(count int) register.Edit {
	return register.Create(record.Header{Count: count, TTL: stageTTL}, rand.Uint64)
}

// probe tells the player how its nodes are.
func (p *player) probe() {
	for _, n := range p.nodes {
		n.run(script.Ping().Call)
	}
}

// catchUp runs the ballots that a node's return takes.
func (p *player) catchUp(node int) (err error) {
	p.probe()
	catchUp := p.repair.NewCatchUp(node)
	var progress repair.Progress
	for done := false; !done && err == nil; {
		progress, done, err = catchUp.Step(p.stage.ctx, progress)
		catchUp.Backfill(p.stage.ctx)
	}
	return err
}

// catchUp brings a restarted node back. It skips the quarantine, so a schedule
// that uses it must have no reply from before the restart on its way.
func (s *stage) catchUp(node int) {
	s.Helper()
	p := s.everywhere()
	s.must(p.catchUp(node))
	marker := p.nodes[node].state.Marker
	marker.CaughtUp, marker.QuarantineEnd = true, marker.Since
	s.must(p.nodes[node].run(script.WriteMarker(marker).Call).Err)
}

var (
	errOutOfReach  = errors.New("out of reach")
	errNotCaughtUp = errors.New("not caught up")
)

// A scriptedNode is a player's quorum.Node.
type scriptedNode struct {
	*player
	index  int
	sender *script.Sender
	seq    uint64
	state  *quorum.NodeState
}

func (n *scriptedNode) State() *quorum.NodeState    { return n.state }
func (n *scriptedNode) Subscribed() bool            { return true }
func (n *scriptedNode) NoReply(time.Duration) error { return errors.New("no reply") }
func (n *scriptedNode) BusySince() clock.Time       { return 0 }
func (n *scriptedNode) ClockOffset() clock.NodeTime { return 0 }
func (n *scriptedNode) String() string              { return fmt.Sprint("node ", n.index) }

func (n *scriptedNode) Post(request *quorum.Request) error {
	name := request.Call.Function
	if n.before != nil {
		n.before(name, n.index)
	}
	reached, special := n.only[name]
	if !special {
		reached = n.reaches
	}
	n.turn <- struct{}{}
	defer func() { <-n.turn }()
	if !slices.Contains(reached, n.index) {
		request.Deliver(quorum.Response{Node: n.index, Vote: quorum.Vote{State: n.state}, Err: errOutOfReach})
		return nil
	}
	if n.index == reached[0] {
		n.sent[name] = append(n.sent[name], request.Call)
	}
	request.Deliver(n.run(request.Call))
	return nil
}

func (n *scriptedNode) run(call script.Call) quorum.Response {
	answer := quorum.Response{Node: n.index}
	for range 3 { // a restart costs a connection, and then a marker
		n.seq++
		batch := &script.Batch{ExpectedMarker: n.state.Marker, Seq: n.seq, Retention: stageLease, Calls: []script.Call{call}}
		reply, err := n.sender.Run(n.stage.ctx, n.stage.Admin(n.index), batch)
		m := reply.Marker
		if m != nil {
			n.state = &quorum.NodeState{Marker: *m, Incarnation: m.Incarnation()}
			if !m.CaughtUp {
				n.state.Quarantine[quorum.Latches] = errNotCaughtUp
			}
		}
		answer.State = n.state
		answer.Now = reply.Now
		answer.Err = err
		if err == nil {
			answer.Result = reply.Results[0]
			break
		}
	}
	if call, ok := call.WithMissingKeys(answer.Result); ok {
		return n.run(call)
	}
	return answer
}
