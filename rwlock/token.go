package rwlock

import (
	"context"
	"errors"
	"fmt"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

var errReadLease = errors.New("a read lease has no token; use Lock, or TryUpgrade")

// Token returns the fencing token of a write lease: a number below 2^63 that is
// higher than that of every earlier write lease on the lock. Pass it along with
// each write, to a store that rejects a token lower than one it has seen.
//
// The first call takes two round trips, and waits out a lost quorum for as long
// as ctx and the lease last. Later calls return the same token at once.
func (l *Lease) Token(ctx context.Context) (uint64, error) {
	var drawn drawnToken
	for {
		kept, err := l.keepToken(drawn)
		if kept.token != 0 || err != nil {
			return kept.token, err
		}
		token, err := l.drawToken(ctx)
		if err != nil {
			return 0, fmt.Errorf("token of %w", wrap(l.state.request.Name, err))
		}
		drawn = drawnToken{token: token, downgrades: kept.downgrades}
	}
}

type drawnToken struct {
	token      uint64 // or zero
	downgrades uint64 // of the lease, before the token was asked for
}

// keepToken returns the lease's token, if it has one. A drawn token becomes that only
// if the lease has been writing ever since it was asked for.
func (l *Lease) keepToken(drawn drawnToken) (drawnToken, error) {
	s := l.state
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checkLocked()
	switch {
	case l.err != nil:
		return drawnToken{}, l.err
	case !l.writes:
		return drawnToken{}, wrap(s.request.Name, errReadLease)
	case s.token == 0 && drawn.downgrades == s.downgrades:
		s.token = drawn.token
	}
	return drawnToken{token: s.token, downgrades: s.downgrades}, nil
}

// drawToken repeats nextToken while a retry may help. It returns zero if the lease ends first.
func (l *Lease) drawToken(ctx context.Context) (uint64, error) {
	g := l.state.driver.group
	began := g.Clock.Now()
	asking, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(l.Context(), stop)()
	var token uint64
	err := quorum.Retry(asking, func() (err error) {
		token, err = nextToken(asking, g)
		return err
	})
	switch {
	case err == nil:
		return token, nil
	case l.Err() != nil:
		return 0, nil
	case ctx.Err() != nil:
		return 0, g.ContextError(ctx, quorum.Locks, began)
	}
	return 0, err
}

// nextToken returns a number above every token so far. The nodes' time is part of it, so
// that it rises even if counters are lost.
func nextToken(ctx context.Context, g *quorum.Group) (uint64, error) {
	q, err := quorum.AskMajority(ctx, g, quorum.Locks, quorum.FanOut[uint64]{Call: queue.RaiseToken(0)}, nil)
	if err != nil {
		return 0, err
	}
	var token uint64
	for _, reply := range q.Replies {
		// Rule: token/above-highest-of-majority
		token = max(token, reply.Value+1)
	}
	// Rule: token/stored-before-returned
	store := queue.RaiseToken(token)
	_, err = quorum.AskMajority(ctx, g, quorum.Locks, quorum.FanOut[uint64]{Call: store}, nil)
	return token, err
}
