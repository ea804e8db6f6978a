package rwlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

var errReadLease = errors.New("a read lease has no token; use Lock, or TryUpgrade")

// Token returns the fencing token of a write lease: a number below 2^63 that is
// higher than that of every earlier write lease on the lock. Pass it along with
// each write, to a store that rejects a token lower than one it has seen.
//
// The first call takes two round trips, and waits out a lost quorum for as long
// as ctx and the lease last. Later calls return the same token at once.
func (l *Lease) Token(ctx context.Context) (uint64, error) {
	var drawn, drawnIn uint64
	for {
		token, tenure, err := l.keepToken(drawn, drawnIn)
		if token != 0 || err != nil {
			return token, err
		}
		if drawn, err = l.drawToken(ctx); err != nil {
			return 0, fmt.Errorf("token of lock %q: %w", l.hold.claim.name, err)
		}
		drawnIn = tenure
	}
}

// keepToken returns the present tenure and its token, if it has one. A drawn token
// becomes that only if the lease has been writing ever since it was asked for.
func (l *Lease) keepToken(drawn, drawnIn uint64) (token, tenure uint64, err error) {
	h := l.hold
	h.mu.Lock()
	defer h.mu.Unlock()
	switch h.checkLocked(); {
	case l.err != nil:
		return 0, 0, l.err
	case !l.writes:
		return 0, 0, wrap(h.claim.name, errReadLease)
	case h.token == 0 && drawnIn == h.tenure:
		h.token = drawn
	}
	return h.token, h.tenure, nil
}

// drawToken returns a number above every token so far, or zero if the lease ends
// first. The nodes' time is part of it, so that it rises even if counters are lost.
func (l *Lease) drawToken(ctx context.Context) (uint64, error) {
	g := l.hold.coordinator.group
	began := g.Clock.Now()
	asking, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(l.Context(), stop)()
	raise := func(least uint64) (highest uint64, err error) {
		q, err := link.Majority(asking, g, link.Locks, link.Poll[uint64]{Op: store.Token(least)}, nil)
		for _, r := range q.Replies {
			highest = max(highest, r.Value)
		}
		if quorum.Permanent(err) || errors.Is(err, quorum.ErrClosed) {
			err = backoff.Permanent(err)
		}
		return highest, err
	}
	token, err := backoff.RetryWithData(func() (uint64, error) {
		highest, err := raise(0)
		if err == nil {
			_, err = raise(highest + 1)
		}
		return highest + 1, err
	}, backoff.WithContext(link.NewBackOff(5*time.Millisecond, 100*time.Millisecond), asking))
	switch {
	case err == nil:
		return token, nil
	case l.Err() != nil:
		return 0, nil
	case ctx.Err() != nil:
		return 0, g.Blame(ctx, link.Locks, began)
	}
	return 0, err
}
