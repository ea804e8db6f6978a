package properties

import (
	"context"
	"errors"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// A visit is one attempt to take the lock, and what is done while holding it.
type visit struct {
	after, timeout, unlockTimeout time.Duration
	write, try                    bool
	shortLease                    bool
	maxHold, linger               time.Duration // or zero
	revokeFirst, inspectFirst     bool
	moves                         []move
}

type move struct {
	kind           moveKind
	timeout, pause time.Duration
}

type moveKind int

const (
	stay moveKind = iota
	takeToken
	changeMode
	nest
	nestAndLeaveOuter
)

// fencedWrite is a visit that waits for as long as it takes.
func fencedWrite(hold time.Duration) visit {
	return visit{timeout: never, unlockTimeout: never, write: true, moves: []move{{kind: takeToken, timeout: never, pause: hold}}}
}

// drawVisit scales its pauses to span.
func drawVisit(t *rapid.T, span time.Duration) visit {
	v := visit{
		after: drawPause(t, span/2), timeout: drawTimeout(t), unlockTimeout: drawTimeout(t),
		write: !oneIn(t, 3), try: oneIn(t, 4), shortLease: oneIn(t, 6),
		revokeFirst: oneIn(t, 8), inspectFirst: oneIn(t, 6),
	}
	if oneIn(t, 8) {
		v.maxHold = hop + drawPause(t, span)
	}
	if oneIn(t, 4) {
		v.linger = hop + drawPause(t, 2*span)
	}
	v.moves = drawList(t, 3, func(t *rapid.T) move {
		return move{
			kind:    oneOf(t, stay, takeToken, takeToken, changeMode, changeMode, nest, nestAndLeaveOuter),
			timeout: drawTimeout(t),
			pause:   drawPause(t, oneOf(t, span/4, span/4, span/4, 2*span)),
		}
	})
	return v
}

// A visitor uses the lock that its lockChecker watches.
type visitor struct {
	caller
	checker *lockChecker
}

func (c caller) at(checker *lockChecker) visitor {
	c.name += " at " + checker.name
	return visitor{caller: c, checker: checker}
}

func (c visitor) visit(v visit) {
	ctx := c.run.Context()
	options := []rwlock.Option{rwlock.Reentrant(), rwlock.WithLinger(v.linger)}
	if v.shortLease {
		options = append(options, rwlock.WithWriteLease(c.group.Lease()/2), rwlock.WithReadLease(c.group.Lease()*3/4))
	}
	if v.maxHold > 0 {
		options = append(options, rwlock.WithMaxHold(v.maxHold))
	}
	lock := rwlock.New(c.group, c.checker.name, options...)
	if v.inspectFirst {
		c.inspect(v.timeout)
	}
	if v.revokeFirst {
		c.revoke(v.timeout)
	}
	h := c.acquire(ctx, lock, v, nil)
	if h == nil {
		return
	}
	entered := time.Now()
	for _, m := range v.moves {
		h = c.move(lock, h, m)
		c.keep(h, m.pause)
		if held := time.Since(entered); v.maxHold > 0 && held > v.maxHold && h.Err() == nil {
			c.run.Fatalf("%s has held for %v, with WithMaxHold(%v)", c.name, held, v.maxHold)
		}
	}
	c.unlock(h, v.unlockTimeout)
}

// inspect checks that Inspect shows no holder beside a writer.
func (c visitor) inspect(timeout time.Duration) {
	_ = c.call(c.run.Context(), "Inspect", timeout, func(ctx context.Context) error {
		info, err := rwlock.New(c.group, c.checker.name).Inspect(ctx)
		if len(info.Holders) > 1 && slices.ContainsFunc(info.Holders, func(holder rwlock.Claim) bool { return holder.Write }) {
			c.run.Errorf("%s: Inspect shows a write holder beside another: %+v", c.name, info.Holders)
		}
		return err
	}, node.ErrNoQuorum)
}

// revoke marks the leases that were held before a Revoke that succeeded: they must end.
func (c visitor) revoke(timeout time.Duration) {
	before := c.checker.holders()
	_ = c.call(c.run.Context(), "Revoke", timeout, func(ctx context.Context) error {
		_, err := rwlock.New(c.group, c.checker.name).Revoke(ctx)
		if err == nil {
			for _, h := range before {
				h.revoked.Store(true)
			}
		}
		return err
	}, node.ErrNoQuorum)
}

// acquire returns nil if the call failed for a good reason.
func (c visitor) acquire(ctx context.Context, lock *rwlock.RWLock, v visit, outer *holding) (h *holding) {
	what := "RLock"
	method := lock.RLock
	allowed := []error(nil)
	switch {
	case v.try && v.write:
		what, method = "TryLock", lock.TryLock
	case v.try:
		what, method = "TryRLock", lock.TryRLock
	case v.write:
		what, method = "Lock", lock.Lock
	}
	if v.try {
		allowed = append(allowed, rwlock.ErrBusy, node.ErrNoQuorum)
	}
	if outer != nil {
		what, allowed = "nested "+what, append(allowed, rwlock.ErrLost)
	}
	_ = c.call(ctx, what, v.timeout, func(ctx context.Context) error {
		l, err := method(ctx)
		if err == nil {
			h = c.checker.enter(c.name, l, v.write, outer)
		}
		return err
	}, allowed...)
	return h
}

// move returns the lease that the visitor goes on with.
func (c visitor) move(lock *rwlock.RWLock, h *holding, m move) *holding {
	ctx := c.run.Context()
	switch {
	case m.kind == takeToken && h.write:
		_ = c.call(ctx, "Token", m.timeout, func(ctx context.Context) error {
			token, err := h.Token(ctx)
			if err == nil {
				c.checker.sawToken(h, token)
			}
			return err
		}, rwlock.ErrLost)
	case m.kind == changeMode && h.write:
		c.checker.setMode(h, false)
		_ = c.call(ctx, "Downgrade", m.timeout, h.Downgrade, rwlock.ErrLost)
	case m.kind == changeMode:
		if c.call(ctx, "TryUpgrade", m.timeout, h.TryUpgrade, rwlock.ErrLost, rwlock.ErrBusy, node.ErrNoQuorum) == nil {
			c.checker.setMode(h, true)
		}
	case m.kind == nest:
		if inner := c.acquire(h.Context(), lock, visit{write: h.write, timeout: m.timeout}, h); inner != nil {
			c.unlock(inner, m.timeout)
		}
	case m.kind == nestAndLeaveOuter:
		if inner := c.acquire(h.Context(), lock, visit{timeout: m.timeout}, h); inner != nil {
			c.unlock(h, m.timeout)
			return inner
		}
	}
	return h
}

// keep holds on for d, and checks that a holder is told of a loss (L2).
func (c visitor) keep(h *holding, d time.Duration) {
	select {
	case <-time.After(d):
		if h.Err() != nil && sleep(h.Context(), time.Millisecond) {
			c.run.Fatalf("L2: %s: the context outlives the lease: %v", c.name, h.Err())
		}
	case <-h.Done():
		c.run.Logf("%s: the lease ends: %v", c.name, h.Err())
		if !errors.Is(h.Err(), rwlock.ErrLost) {
			c.run.Fatalf("L2: %s: Done is closed, and Err is %v", c.name, h.Err())
		}
	}
}

// unlock checks L7, and that Unlock gives up after a lease (G3). A lease that has
// been revoked is kept until it ends by itself, which it must.
func (c visitor) unlock(h *holding, timeout time.Duration) {
	if h.revoked.Load() && sleep(h.Context(), c.group.Lease()) && h.Err() == nil {
		c.run.Fatalf("%s: the lease lives on, a lease after Revoke succeeded", c.name)
	}
	lost := h.Err() != nil
	start := time.Now()
	err := c.call(c.run.Context(), "Unlock", timeout, h.Unlock, rwlock.ErrLost, node.ErrNoQuorum)
	if h.Err() == nil || lost && !errors.Is(err, rwlock.ErrLost) {
		c.run.Fatalf("L7: %s: Unlock (lost before: %t) returned %v, and Err is %v", c.name, lost, err, h.Err())
	}
	if took := time.Since(start); took > c.group.Lease()+10*time.Millisecond {
		c.run.Fatalf("G3: %s: Unlock took %v", c.name, took)
	}
	if err := h.Unlock(c.run.Context()); !errors.Is(err, rwlock.ErrReleased) {
		c.run.Fatalf("L7: %s: a second Unlock returned %v", c.name, err)
	}
}
