package properties

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

// A party is one client, whose group may be closed or crash under its callers.
// It then connects again.
type party struct {
	run    *proptest.Run
	client int

	mu      sync.Mutex
	current *session
}

// A session is one group, from Connect to Close.
type session struct {
	group   *node.Group
	process *proptest.Client
	list    list
	// maintainsUntil is until when the group may be at its first share of the maintenance.
	maintainsUntil time.Time

	ending   atomic.Bool
	closing  chan struct{}
	replaced chan struct{}
}

// A list says which nodes a process connects to.
type list func(*proptest.Client) node.Config

func newSession(group *node.Group, process *proptest.Client, l list) *session {
	return &session{group: group, process: process, list: l, closing: make(chan struct{}), replaced: make(chan struct{})}
}

// newParties returns a party for each of the run's groups.
func newParties(r *proptest.Run) []*party {
	var watchers sync.WaitGroup
	r.Cleanup(watchers.Wait)
	parties := make([]*party, len(r.Groups))
	for client, group := range r.Groups {
		parties[client] = &party{run: r, client: client, current: newSession(group, r.Clients[client], (*proptest.Client).Config)}
		watchers.Go(parties[client].reconnectAfterCrashes)
	}
	return parties
}

// startParties is newParties, and has some groups closed at a drawn time.
func startParties(r *proptest.Run) []*party {
	parties := newParties(r)
	for _, p := range parties[1:] {
		if oneIn(r.Rapid, 3) {
			delay := drawPause(r.Rapid, 3*lease) + drawPause(r.Rapid, 32*hop)
			r.Go(func() {
				sleep(r.Context(), delay)
				p.reconnect()
			})
		}
	}
	return parties
}

func (p *party) session() *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current
}

func (p *party) reconnectAfterCrashes() {
	for p.run.Context().Err() == nil {
		s := p.session()
		select {
		case <-s.process.Crashed():
			p.replace(s, s.list)
		case <-s.replaced:
		case <-p.run.Context().Done():
		}
	}
}

// reconnect closes the party's group, and returns when it has another.
func (p *party) reconnect() {
	s := p.session()
	p.replace(s, s.list)
}

// crash returns at once. The party connects again when it can.
func (p *party) crash() {
	p.run.Logf("crash client %d", p.client)
	s := p.session()
	s.process.Crash()
	<-s.closing
}

// moveTo is reconnect with another list of nodes.
func (p *party) moveTo(l list) {
	for !p.replace(p.session(), l) {
		stopIfFailed(p.run)
	}
}

// replace returns when old has a successor, and reports whether this call made it.
func (p *party) replace(old *session, l list) bool {
	if old.ending.Swap(true) {
		<-old.replaced
		return false
	}
	close(old.closing)
	p.connectAfter(old, l)
	return true
}

// connectAfter closes a session that is ending, and gives it a successor.
func (p *party) connectAfter(old *session, l list) {
	defer close(old.replaced)
	if closed(old.process.Crashed()) {
		// No node hears of this. It frees the callers, and a restart does not wait for it.
		var closing sync.WaitGroup
		closing.Go(func() { _ = old.group.Close() })
		p.run.Cleanup(closing.Wait)
	} else {
		closeGroup(p.run, p.client, old)
	}
	next := connect(p.run, p.client, old.process, l, old.group.Lease())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = next
}

// longestMaintenance is what G4 adds to the Close of a group that has just connected:
// 16 round trips, each as long as Connect waits for a node.
const longestMaintenance = 16 * 250 * time.Millisecond

// closeGroup checks that Close is quick and leaves no socket (G4).
func closeGroup(r *proptest.Run, client int, s *session) {
	r.Logf("client %d closes its group", client)
	start := time.Now()
	limit := 1500 * time.Millisecond
	if start.Before(s.maintainsUntil) {
		limit += longestMaintenance
	}
	if err := s.group.Close(); err != nil || time.Since(start) > limit {
		r.Fatalf("G4: client %d: Close took %v: %v", client, time.Since(start), err)
	}
	if open := s.process.OpenSockets(); open > 0 {
		r.Fatalf("G4: client %d has %d sockets open after Close", client, open)
	}
}

// connect tries until it has a group, and checks that each try is quick (G3).
func connect(r *proptest.Run, client int, process *proptest.Client, l list, groupLease time.Duration) *session {
	for {
		if closed(process.Crashed()) {
			process = process.Restart()
		}
		cfg := l(process)
		cfg.Lease = groupLease
		start := time.Now()
		group, err := node.Connect(r.Context(), cfg)
		r.Logf("client %d: Connect: %v", client, err)
		if err == nil {
			r.Cleanup(func() { _ = group.Close() }) // the runner checks what it leaves
			s := newSession(group, process, l)
			s.maintainsUntil = time.Now().Add(longestMaintenance)
			return s
		}
		stopIfFailed(r)
		if !errors.Is(err, node.ErrNoQuorum) || time.Since(start) > 3*time.Second {
			r.Fatalf("G3: client %d: Connect took %v: %v", client, time.Since(start), err)
		}
		sleep(r.Context(), groupLease/10)
	}
}

// caller waits until the party has a group that is not being closed.
func (p *party) caller(name string) caller {
	for {
		s := p.session()
		if !closed(s.closing) {
			return caller{session: s, run: p.run, name: fmt.Sprintf("client %d %s", p.client, name)}
		}
		<-s.replaced
		stopIfFailed(p.run)
	}
}
