package embedded

import (
	"crypto/rand"
	"encoding/hex"
	"net"
	"slices"
	"sync"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/quorate/quorate/internal/testkit/wire"
)

// Node is one embedded server, through all its restarts. It is safe for
// concurrent use.
type Node struct {
	addr  wire.Addr
	start time.Time

	mu       sync.Mutex // held through each command, which makes scripts atomic
	clock    Clock
	data     *keyspace
	snapshot snapshot
	scripts  map[string]*lua.FunctionProto
	conns    []*conn
	replid   string
	booted   time.Time
	down     bool
	paused   bool

	maxMemory int      // in bytes, or zero for no limit
	primaries []string // see AnnounceSlots
}

// NewNode returns a running, empty node. It holds nothing but memory.
func NewNode(addr string, clock Clock) *Node {
	n := &Node{addr: wire.Addr(addr), start: time.Now(), clock: clock, data: newKeyspace()}
	n.boot(nil)
	return n
}

// Addr returns the address that the node was given.
func (n *Node) Addr() string { return string(n.addr) }

// Dial opens a connection, unless the node is down.
func (n *Node) Dial() (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down {
		return nil, n.addr.Refused()
	}
	c := &conn{node: n, replies: wire.NewQueue()}
	n.conns = append(n.conns, c)
	return c, nil
}

// Kill resets the node's connections and refuses new ones until a restart.
func (n *Node) Kill() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kill()
}

func (n *Node) kill() {
	n.down = true
	n.paused = false
	for _, c := range n.conns {
		c.fail(n.addr.Reset())
	}
	n.conns = nil
}

// RestartEmpty kills the node if it is up, and starts it with no data, no
// scripts, no maxmemory and a new master_replid.
func (n *Node) RestartEmpty() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.boot(nil)
}

// RestartStale is RestartEmpty, but with the data of the last Snapshot.
func (n *Node) RestartStale() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.boot(n.snapshot)
}

func (n *Node) boot(from snapshot) {
	n.kill()
	n.flush()
	n.data.restore(from)
	var id [20]byte
	rand.Read(id[:])
	n.replid = hex.EncodeToString(id[:])
	n.scripts = map[string]*lua.FunctionProto{}
	n.maxMemory = 0
	n.booted = time.Now()
	n.down = false
}

// Snapshot saves the node's data, without TTLs, for RestartStale.
func (n *Node) Snapshot() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.snapshot = n.data.save()
}

// Flush is FLUSHALL: connections, scripts and master_replid stay.
func (n *Node) Flush() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.flush()
}

func (n *Node) flush() {
	n.data.flush()
	// A bubble's clock may stand still, but no server loses its data in no time.
	n.clock.Skew += time.Microsecond
}

// Pause is SIGSTOP: the node accepts connections and requests, and runs
// nothing. Its clock goes on.
func (n *Node) Pause() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.paused = !n.down
}

// Resume runs the requests that arrived during a Pause, also those of
// connections that were closed since.
func (n *Node) Resume() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.paused = false
	for _, c := range slices.Clone(n.conns) {
		n.serve(c)
	}
}

// serve runs the requests that c has sent, on the caller's goroutine.
func (n *Node) serve(c *conn) {
	if n.paused {
		return
	}
	if err := n.runRequests(c); err != nil {
		c.fail(err)
	}
	if c.err != nil {
		n.conns = slices.DeleteFunc(n.conns, func(other *conn) bool { return other == c })
	}
}

func (n *Node) runRequests(c *conn) error {
	for {
		request, err := c.requests.Next()
		if request == nil {
			return err
		}
		args, err := wire.Command(request)
		if err != nil {
			return err
		}
		c.replies.Push(n.execute(make([]byte, 0, 256), c, args), 0)
	}
}
