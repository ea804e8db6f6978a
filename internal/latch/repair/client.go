// Package repair maintains the latches' records: it catches up a node that has lost
// its data, and sweeps away the latches that have expired.
package repair

import (
	"sync"

	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
)

// A Client repairs the latches of one group. It is safe for concurrent use.
type Client struct {
	group    *quorum.Group
	register *register.Client
	sweeps   *quorum.Window
	sweeping sync.Map // has the names that are being swept, or wait for that
}

// NewClient returns a client for g.
func NewClient(g *quorum.Group) *Client {
	return &Client{group: g, register: register.NewClient(g), sweeps: quorum.NewWindow(sweepsInFlight)}
}

// canTakePart reports whether a node is one of the namespace's, and is likely to reply.
// That is less than being available: it may be full, or in quarantine.
func canTakePart(state *quorum.NodeState) bool {
	answers := state.Down == nil && state.Incarnation != ""
	return answers && quorum.Vote{State: state}.CountsWithAll(state) == nil
}
