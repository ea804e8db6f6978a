// Package faultnet injects network faults between one Redis client and one
// node. It works on any net.Conn that carries plain RESP, real or in memory.
//
// The faults are those of TCP: within a connection nothing is reordered or left
// out, so a reply is lost only together with its connection.
package faultnet

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testkit/wire"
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
	// Jitter is the most by which a message is delayed further, at random.
	Jitter time.Duration
	// Flaky resets the connection of one script call in four. Such a call is
	// lost, or runs at once, or runs after later ones.
	Flaky bool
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
	seed    uint64
	pumps   sync.WaitGroup

	mu       sync.Mutex // also guards the state of conns
	faults   Faults
	paused   bool
	closed   bool
	nextHeld chan struct{} // not nil while the next script call is to be held
	changed  chan struct{} // closed and replaced to wake hanging dials
	conns    []*conn       // those with an end that is still open
}

// NewLink returns a healthy link to addr, which dial reaches. Every message
// takes latency to cross it. Links with different seeds draw different random numbers.
func NewLink(addr string, dial func(context.Context) (net.Conn, error), latency time.Duration, seed uint64) *Link {
	return &Link{addr: wire.Addr(addr), dial: dial, latency: latency, seed: seed, changed: make(chan struct{})}
}

// random depends on the time and not on earlier draws, so that a replay in a bubble
// repeats it whatever the order of goroutines.
func (l *Link) random(stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(l.seed+stream<<32, uint64(time.Now().UnixNano())))
}

// transit returns how long a message takes. The mutex must be held.
func (l *Link) transit(delay time.Duration) time.Duration {
	if l.faults.Jitter > 0 {
		delay += time.Duration(l.random(0).Int64N(int64(l.faults.Jitter)))
	}
	return l.latency + delay
}

// Dial opens a connection over the link.
func (l *Link) Dial(ctx context.Context) (net.Conn, error) {
	if err := l.awaitDialable(ctx); err != nil {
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
	l.pumps.Go(c.pumpRequests)
	l.pumps.Go(c.pumpReplies)
	return c, nil
}

func (l *Link) awaitDialable(ctx context.Context) error {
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
	if l.nextHeld == nil {
		l.nextHeld = make(chan struct{})
	}
	return l.nextHeld
}

// Heal ends all faults and delivers what was held.
func (l *Link) Heal() {
	l.change(func() {
		l.faults = Faults{}
		l.nextHeld = nil
		for _, c := range l.conns {
			c.awaitsHeal = false
		}
	})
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
