// Package election chooses one leader among processes, and tells the others who that is.
//
// The leader holds a write lock, and has published its value on the lease. What a follower
// learns may be out of date when it acts on it, so send the leader's token along, and have
// the receiver refuse one that is lower than it has seen.
package election

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

const scope = "election"

// ErrNoLeader means that nobody leads at present.
var ErrNoLeader = errors.New("no leader")

// A Leader is the winner of an election, for as long as one lease lasts.
type Leader struct {
	Value string // what it gave to Campaign, such as its address
	Token uint64 // its lease's fencing token, which is higher than every earlier leader's
}

// An Election is a name. It holds no resources and is safe for concurrent use.
type Election struct {
	name string
	lock *rwlock.RWLock
	err  error // in the arguments of New
}

// New returns the election of the given name, which is any 1 to 1,024 bytes. It does
// no I/O. If an argument is wrong, every method says so with [node.ErrConfig].
func New(g *node.Group, name string) *Election {
	return &Election{
		name: name,
		lock: rwlock.New(g, name, rwlock.WithScope(scope)),
		err:  errs.CheckName("election's name", name),
	}
}

// Campaign waits, behind earlier candidates, until the caller leads. It then does so until
// it unlocks or loses the lease. The context bounds the wait, not the leadership. The
// value has up to 16 KiB.
func (e *Election) Campaign(ctx context.Context, value string) (*rwlock.Lease, error) {
	if err := cmp.Or(e.err, errs.CheckText("value", value)); err != nil {
		return nil, err
	}
	for {
		lease, err := e.lock.Lock(ctx)
		if err != nil {
			return nil, err
		}
		err = lease.Publish(ctx, value)
		if err == nil {
			return lease, nil
		}
		_ = lease.Unlock(ctx) // a release that fails is repeated in the background
		if !errors.Is(err, rwlock.ErrLost) {
			return nil, err
		}
	}
}

// Lead campaigns, runs fn as the leader, and resigns. The context of fn and the errors are
// those of [rwlock.RWLock.Do]. To stand again after [rwlock.ErrLost], call it again.
func (e *Election) Lead(ctx context.Context, value string, fn func(context.Context) error) error {
	lease, err := e.Campaign(ctx, value)
	if err != nil {
		return err
	}
	return lease.Do(ctx, fn)
}

// Leader returns who leads, or [ErrNoLeader]. It never names a candidate that has not won,
// but names a leader that has died until its lease has run out. Without a majority of
// the nodes it returns [node.ErrNoQuorum].
func (e *Election) Leader(ctx context.Context) (Leader, error) {
	if e.err != nil {
		return Leader{}, e.err
	}
	published, err := e.lock.Published(ctx)
	if errors.Is(err, rwlock.ErrNotPublished) {
		return Leader{}, fmt.Errorf("%s %q: %w", scope, e.name, ErrNoLeader)
	}
	return Leader(published), err
}

// Observe yields the present leader, if any, and then each new one, with rising tokens.
// It skips one that has gone again before it could be read, and yields nothing when
// a leader leaves. It waits out a lost quorum, and stops after an error: the context's,
// or one that waiting cannot fix.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		if e.err != nil {
			yield(Leader{}, e.err)
			return
		}
		for published, err := range e.lock.Watch(ctx) {
			if !yield(Leader(published), err) {
				return
			}
		}
	}
}
