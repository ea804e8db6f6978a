package properties

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

// promptly leaves room for the last look of a Wait that has run out of time.
const promptly = 100 * time.Millisecond

// A party is one client, whose group may be closed under its callers and
// replaced.
type party struct {
	run    *proptest.Run
	client int

	mu      sync.Mutex
	current *session
}

// A session is the life of one group.
type session struct {
	group    *node.Group
	closing  chan struct{}
	replaced chan struct{}
}

func newSession(group *node.Group) *session {
	return &session{group: group, closing: make(chan struct{}), replaced: make(chan struct{})}
}

// startParties has some groups closed at a drawn time. The first never is.
func startParties(r *proptest.Run) []*party {
	parties := make([]*party, len(r.Groups))
	for client, group := range r.Groups {
		p := &party{run: r, client: client, current: newSession(group)}
		parties[client] = p
		if client > 0 && oneIn(r.Rapid, 3) {
			delay := drawPause(r.Rapid, 3*lease) + drawPause(r.Rapid, 32*hop)
			r.Go(func() {
				sleep(r.Context(), delay)
				p.reconnect()
			})
		}
	}
	return parties
}

// reconnect checks that Close is quick (G4), and Connect too (G3).
func (p *party) reconnect() {
	r, old := p.run, p.current
	defer close(old.replaced)
	r.Logf("client %d closes its group", p.client)
	close(old.closing)
	start := time.Now()
	if err := old.group.Close(); err != nil || time.Since(start) > 1500*time.Millisecond {
		r.Fatalf("G4: client %d: Close took %v: %v", p.client, time.Since(start), err)
	}
	if open := r.Clients[p.client].OpenSockets(); open > 0 {
		r.Fatalf("G4: client %d has %d sockets open after Close", p.client, open)
	}
	cfg := r.Clients[p.client].Config()
	cfg.Lease = old.group.Lease()
	for sleep(r.Context(), lease/10) {
		start := time.Now()
		group, err := node.Connect(r.Context(), cfg)
		r.Logf("client %d: Connect: %v", p.client, err)
		if err == nil {
			r.Cleanup(func() { _ = group.Close() }) // the runner checks what it leaves
			p.mu.Lock()
			defer p.mu.Unlock()
			p.current = newSession(group)
			return
		}
		if !errors.Is(err, node.ErrNoQuorum) || time.Since(start) > 3*time.Second {
			r.Fatalf("G3: client %d: Connect took %v: %v", p.client, time.Since(start), err)
		}
	}
}

// caller waits until the party has a group that is not being closed.
func (p *party) caller(name string) caller {
	for {
		p.mu.Lock()
		s := p.current
		p.mu.Unlock()
		if !closed(s.closing) {
			return caller{session: s, run: p.run, name: fmt.Sprintf("client %d %s", p.client, name)}
		}
		<-s.replaced
		stopIfFailed(p.run)
	}
}

// A caller makes calls on one group, logs them and checks their errors.
type caller struct {
	*session
	run  *proptest.Run
	name string
}

// call runs f with a context that ends after timeout. It checks that f then
// returns promptly (G2), and that any error has a reason: the context, a closed
// group, or one of those allowed. So a call that must ride out a lost quorum
// (G3) fails the run if it does not.
func (c caller) call(ctx context.Context, what string, timeout time.Duration, f func(context.Context) error, allowed ...error) error {
	stopIfFailed(c.run)
	if timeout != never {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
		what = fmt.Sprintf("%s within %v", what, timeout)
	}
	c.run.Logf("%s: %s ...", c.name, what)
	start := time.Now()
	err := f(ctx)
	stopIfFailed(c.run)
	c.run.Logf("%s: %s = %v", c.name, what, err)

	if took := time.Since(start); timeout != never && took > timeout+promptly {
		c.run.Fatalf("G2: %s: %s took %v", c.name, what, took)
	}
	if closed(c.closing) {
		allowed = append(allowed, node.ErrClosed)
	}
	if ctx.Err() != nil {
		allowed = append(allowed, ctx.Err(), context.Cause(ctx))
	}
	if err != nil && !isAny(err, allowed...) {
		c.run.Fatalf("%s: %s failed for no reason: %v", c.name, what, err)
	}
	return err
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// stopIfFailed ends the calling goroutine, whose calls would only fail in turn.
func stopIfFailed(r *proptest.Run) {
	if r.Context().Err() != nil {
		runtime.Goexit()
	}
}
