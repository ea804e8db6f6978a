package lock

import (
	"errors"
	"maps"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/queuemodel"
)

var errQuarantine = errors.New("in quarantine")

// A modelNode is the model of a node, with a clock, a quarantine and a memory of batches.
type modelNode struct {
	model        *queuemodel.Node
	lastBatch    map[script.GroupID]lastBatch
	commandLimit int  // how many it has time for in a batch
	fast         bool // its clock, by 1%
	readyAt      clock.NodeTime
}

type lastBatch struct {
	sentAt clock.Time
	ranAt  clock.NodeTime
}

func newModelNode() *modelNode {
	return &modelNode{
		model:        queuemodel.New(0),
		lastBatch:    map[script.GroupID]lastBatch{},
		commandLimit: queue.MaxCommands,
	}
}

// time returns what the node's clock shows when the world's shows now.
func (n *modelNode) time(now clock.Time) clock.NodeTime {
	elapsed := time.Duration(now)
	if n.fast {
		elapsed += elapsed / 100
	}
	return clock.NodeTime(0).Add(elapsed)
}

// at returns the model, with its clock set.
func (n *modelNode) at(now clock.Time) *queuemodel.Node {
	n.model.Now = n.time(now)
	return n.model
}

func (n *modelNode) inQuarantine(now clock.Time) bool { return n.time(now) < n.readyAt }

func (n *modelNode) state(now clock.Time) *quorum.NodeState {
	state := &quorum.NodeState{ExcludedAt: clock.Never}
	if n.inQuarantine(now) {
		state.Quarantine[quorum.Locks] = errQuarantine
	}
	return state
}

// run returns nil for a batch that is late.
func (n *modelNode) run(b *queue.Batch, now clock.Time) *queue.Reply {
	if b.SentAt <= n.lastBatch[b.Group].sentAt {
		return nil
	}
	n.lastBatch[b.Group] = lastBatch{sentAt: b.SentAt, ranAt: n.time(now)}
	return n.at(now).Run(b, n.commandLimit)
}

// forgetSenders is the part of a sweep that lets late batches run.
func (n *modelNode) forgetSenders(retention time.Duration, now clock.Time) {
	maps.DeleteFunc(n.lastBatch, func(_ script.GroupID, last lastBatch) bool {
		return last.ranAt.Add(retention) <= n.time(now)
	})
}

// find returns the node's entry for a call, dead or alive, or nil.
func (n *modelNode) find(c *call) *queuemodel.Entry {
	if c.servedBy == nil {
		return nil
	}
	return n.model.Queue(c.field).Find(c.servedBy.key)
}

// protects reports whether the node would count for no rival of c until its lease ends.
func (n *modelNode) protects(c *call, now clock.Time) bool {
	end := n.time(c.until)
	if end <= n.readyAt {
		return true
	}
	model := n.at(now)
	for _, e := range model.Queue(c.field).Entries {
		hasGrant := e.Key == c.servedBy.key && e.Granted && model.IsAlive(e)
		modeSuffices := e.Mode == queue.Write || !c.writes
		if hasGrant && modeSuffices && end <= model.Expiry(e) {
			return true
		}
	}
	return false
}
