// Package faultnet injects network faults between one Redis client and one
// node. It works on any net.Conn that carries plain RESP, real or in memory.
//
// The faults are those of TCP: within a connection nothing is reordered or left
// out, so a reply is lost only together with its connection.
package faultnet

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/wire"
)

// Faults is the state of a link. The zero value is a healthy link.
type Faults struct {
	// Cut resets every connection and refuses dials.
	Cut bool
	// BlackHole makes dials hang, and silences every open connection for good.
	BlackHole bool
	// StallRequests holds requests and dials; StallReplies holds what the node sends.
	StallRequests, StallReplies bool
	// RequestDelay and ReplyDelay are added to the link's latency.
	RequestDelay, ReplyDelay time.Duration
	// Duplicate runs each script call, and delivers each published message, twice.
	Duplicate bool
	// DropReplies resets a connection in place of the reply to a script call.
	DropReplies bool
	// DropPushes loses published messages.
	DropPushes bool
}

// Link makes and carries the connections from one client to one node. It is
// safe for concurrent use.
type Link struct {
	addr    wire.Addr
	dial    func(context.Context) (net.Conn, error)
	latency time.Duration
	pumps   sync.WaitGroup

	mu      sync.Mutex // also guards the state of conns
	faults  Faults
	paused  bool
	closed  bool
	trap    chan struct{} // not nil while the next script call is to be held
	changed chan struct{} // closed and replaced to wake hanging dials
	conns   []*conn       // those with an end that is still open
	open    int           // those that the client has not closed
}

// NewLink returns a healthy link to addr, which dial reaches. Every message
// takes latency to cross it.
func NewLink(addr string, dial func(context.Context) (net.Conn, error), latency time.Duration) *Link {
	return &Link{addr: wire.Addr(addr), dial: dial, latency: latency, changed: make(chan struct{})}
}

// Dial opens a connection over the link.
func (l *Link) Dial(ctx context.Context) (net.Conn, error) {
	if err := l.awaitPassage(ctx); err != nil {
		return nil, err
	}
	node, err := l.dial(ctx)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.faults.Cut {
		_ = node.Close()
		return nil, l.addr.Refused()
	}
	c := &conn{link: l, node: node, requests: wire.NewQueue(), replies: wire.NewQueue()}
	c.applyFaults()
	l.conns = append(l.conns, c)
	l.open++
	l.pumps.Go(c.pumpRequests)
	l.pumps.Go(c.pumpReplies)
	return c, nil
}

func (l *Link) awaitPassage(ctx context.Context) error {
	for {
		l.mu.Lock()
		refused := l.closed || l.faults.Cut && !l.paused
		hangs := l.paused || l.faults.StallRequests || l.faults.BlackHole
		changed := l.changed
		l.mu.Unlock()
		if refused {
			return l.addr.Refused()
		}
		if !hangs {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return &net.OpError{Op: "dial", Net: l.addr.Network(), Addr: l.addr, Err: ctx.Err()}
		}
	}
}

func (l *Link) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	for _, c := range l.conns {
		c.applyFaults()
	}
	close(l.changed)
	l.changed = make(chan struct{})
}

// Inject changes the link's faults.
func (l *Link) Inject(edit func(*Faults)) { l.change(func() { edit(&l.faults) }) }

// SetPaused holds everything in both directions, whatever the faults are.
func (l *Link) SetPaused(paused bool) { l.change(func() { l.paused = paused }) }

// HoldNextRequest keeps the next script call until Heal, and resets the
// client's end of its connection, so that later calls overtake it on a new one.
// The channel is closed once a call is held.
func (l *Link) HoldNextRequest() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.trap == nil {
		l.trap = make(chan struct{})
	}
	return l.trap
}

// Heal ends all faults and delivers what was held.
func (l *Link) Heal() {
	l.change(func() {
		l.faults, l.trap = Faults{}, nil
		for _, c := range l.conns {
			c.stranded = false
		}
	})
}

// OpenSockets counts the connections that were dialed and not yet closed.
func (l *Link) OpenSockets() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

// Close cuts the link for good and waits for its goroutines.
func (l *Link) Close() {
	l.change(func() {
		l.closed = true
		for _, c := range l.conns {
			c.replies.Abort()
		}
	})
	l.pumps.Wait()
}

// forget must be called with the mutex held.
func (l *Link) forget(c *conn) {
	l.conns = slices.DeleteFunc(l.conns, func(other *conn) bool { return other == c })
}
