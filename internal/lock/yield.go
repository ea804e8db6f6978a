package lock

import (
	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

// yieldContestedGrant is where a split vote is resolved.
//
// Requests reach the nodes in different orders, so two waiters may each be granted by a
// minority, and would wait for each other for good. A node therefore marks a waiter's grant
// as contested when an older request is stuck behind it. The waiter yields by asking that node
// again at once: its command is WAIT, which gives the grant up, and the older request gets it.
// The node's side of that is markWanted, in queue/lua/grant.lua.
//
// A holder never yields. If the waiter has entered by the time its command is chosen, that
// is HOLD, which keeps the grant.
func (p *progress) yieldContestedGrant(now clock.Time) { p.nextSendAt = now }

// forgetYieldedGrant forgets what a command gives up. That happens as the command is sent,
// since there is no telling when it runs, and from then on the grant may be a rival's.
func (p *progress) forgetYieldedGrant(kind queue.Kind, mode queue.Mode) {
	// Rule: lock/yield-forgets-grant
	if kind != queue.Hold && kind != queue.Upgrade {
		p.forgetGrant()
	}
	if mode == queue.Read {
		p.forgetWriteGrant()
	}
}

func (p *progress) forgetGrant() {
	p.grant = quorum.Vote{}
	p.writeGrantedAt = 0
	p.sustained = 0
}

func (p *progress) forgetWriteGrant() {
	p.writeGrantedAt = 0
	if p.sustained == queue.Write {
		p.sustained = queue.Read
	}
}
