package faultnet

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/quorate/quorate/internal/testkit/wire"
)

const pumpBuffer = 2048

// maxLateness is how late a flaky link may deliver a call: time for several retries.
const maxLateness = 50 * time.Millisecond

// A replyAction is what becomes of the reply to a request.
type replyAction uint8

const (
	deliver replyAction = iota
	discard
	resetInstead
)

// conn is the client's end of a connection over a link. As with TCP, what was
// written before Close still reaches the node.
type conn struct {
	link              *Link
	node              net.Conn
	requests, replies *wire.Queue

	// The link's mutex guards the rest.
	written      wire.Splitter
	replyActions []replyAction // of the requests not yet answered
	subscribed   bool
	showsSecond  bool // which reply of the last duplicated call the client got
	awaitsHeal   bool // its requests wait for Heal
	silenced     bool // black-holed
	closed       bool // by the client
	detached     bool // from the node
}

func (c *conn) applyFaults() {
	l := c.link
	switch {
	case l.closed || l.faults.Cut:
		c.silenced = false
		c.requests.Abort()
		c.replies.End(l.addr.Reset())
		_ = c.node.Close() // also ends a write that a frozen node has blocked
	case l.faults.BlackHole:
		c.silenced = true
		c.requests.Abort()
	}
	c.requests.Hold(l.paused || l.faults.StallRequests || c.awaitsHeal)
	c.replies.Hold(l.paused || l.faults.StallReplies || c.silenced)
}

func (c *conn) Write(p []byte) (int, error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.written.Add(p)
	for {
		request, err := c.written.Next()
		if err != nil {
			return 0, err
		}
		if request == nil {
			return len(p), nil
		}
		c.send(request)
	}
}

func (c *conn) send(request []byte) {
	l := c.link
	command := wire.Name(request)
	c.subscribed = c.subscribed || bytes.EqualFold(command, []byte("subscribe"))
	isScript := bytes.EqualFold(command, []byte("evalsha")) || bytes.EqualFold(command, []byte("eval"))
	reachesNode := !c.silenced && !c.detached

	replyActions := []replyAction{deliver}
	delay := l.transit(l.faults.RequestDelay)
	switch {
	case !isScript || !reachesNode:
	case l.nextHeld != nil:
		close(l.nextHeld)
		l.nextHeld = nil
		c.awaitsHeal = true
		c.applyFaults()
		c.replies.End(l.addr.Reset())
	case l.faults.Flaky && c.random().IntN(4) == 0:
		c.failFlaky(request, delay)
		return
	case l.faults.DropReplies:
		replyActions = []replyAction{resetInstead}
	case l.faults.Duplicate:
		replyActions = []replyAction{deliver, discard}
		c.showsSecond = !c.showsSecond
		if c.showsSecond {
			replyActions = []replyAction{discard, deliver}
		}
	}
	for _, action := range replyActions {
		c.replyActions = append(c.replyActions, action)
		c.requests.Push(request, delay)
	}
}

// random differs between the calls of a pipeline, although they are sent at one time.
func (c *conn) random() *rand.Rand { return c.link.random(uint64(len(c.replyActions))) }

// failFlaky resets the client's end, and loses the call, delivers it, or delivers it late.
func (c *conn) failFlaky(request []byte, delay time.Duration) {
	random := c.random()
	random.Uint64() // this draw has picked the call
	fate := random.IntN(3)
	inMidPipeline := len(c.replyActions) > 0
	if fate == 1 && inMidPipeline { // the calls before it are still answered
		c.replyActions = append(c.replyActions, resetInstead)
		c.requests.Push(request, delay)
		return
	}
	c.replies.End(c.link.addr.Reset())
	switch fate {
	case 0:
		c.requests.End(io.EOF)
	case 1:
		c.requests.Push(request, delay)
	case 2:
		c.requests.Push(request, delay+time.Duration(random.Int64N(int64(maxLateness))))
	}
}

func (c *conn) pumpRequests() {
	_ = c.requests.Forward(c.node) // however it ends, the connection does
	_ = c.node.Close()
}

func (c *conn) pumpReplies() {
	var stream wire.Splitter
	buffer := make([]byte, pumpBuffer)
	for {
		n, err := c.node.Read(buffer)
		stream.Add(buffer[:n])
		protocolErr := c.receiveAll(&stream)
		if protocolErr != nil || err != nil {
			break
		}
	}
	c.requests.Abort()
	c.replies.End(c.link.addr.Reset())

	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.detached = true
	if c.closed {
		c.link.forget(c)
	}
}

func (c *conn) receiveAll(stream *wire.Splitter) error {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	for {
		reply, err := stream.Next()
		if reply == nil {
			return err
		}
		c.receive(reply)
	}
}

func (c *conn) receive(reply []byte) {
	l := c.link
	delay := l.transit(l.faults.ReplyDelay)
	if c.subscribed && string(wire.Name(reply)) == "message" {
		if l.faults.DropPushes {
			return
		}
		c.replies.Push(reply, delay)
		if l.faults.Duplicate {
			c.replies.Push(reply, delay)
		}
		return
	}
	next := deliver
	if len(c.replyActions) > 0 { // one SUBSCRIBE has a reply for each channel
		next = c.replyActions[0]
		c.replyActions = c.replyActions[1:]
	}
	switch next {
	case deliver:
		c.replies.Push(reply, delay)
	case resetInstead:
		c.replies.End(l.addr.Reset())
	case discard:
	}
}

func (c *conn) Read(p []byte) (int, error) { return c.replies.Read(p) }

func (c *conn) Close() error {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.closed = true
	c.replies.Abort()
	c.requests.End(io.EOF)
	if c.detached {
		c.link.forget(c)
	}
	return nil
}

func (c *conn) LocalAddr() net.Addr              { return c.node.LocalAddr() }
func (c *conn) RemoteAddr() net.Addr             { return c.link.addr }
func (c *conn) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error { return nil }

func (c *conn) SetReadDeadline(t time.Time) error {
	c.replies.SetDeadline(t)
	return nil
}
