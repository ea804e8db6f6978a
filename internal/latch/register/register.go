// Package register is the latch's protocol. A latch is one CASPaxos register
// whose value is a header and a set of arrivals. Changing the header takes a
// ballot; adding an arrival or renewing the TTL takes none, since those only grow.
//
// The usual path is in register.go, arrive.go, merge.go and view.go. The other files page
// through sets, when nodes differ or a caller wants ids, and serve package repair.
package register

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/quorum"
)

// ErrRaced ends an attempt that another client, or the loss of a node, has
// overtaken. A fresh read of the nodes is the remedy.
var ErrRaced = errors.New("the latch changed meanwhile")

// A Client works on the latches of one group. It is safe for concurrent use.
type Client struct {
	group *quorum.Group
	// highest is the highest ballot number seen on any name, so that a ballot tends to
	// clear the nodes' minimum promise.
	highest    atomic.Uint64
	stragglers stragglers
	watches    bool
}

// NewClient returns a client for g.
func NewClient(g *quorum.Group) *Client { return &Client{group: g} }

// NewWatchingClient returns a client whose group watches each running latch that it reads or changes.
func NewWatchingClient(g *quorum.Group) *Client { return &Client{group: g, watches: true} }

func (c *Client) watching(call record.Call) record.Call {
	if c.watches {
		return record.Watching(call)
	}
	return call
}

// A Change is an Edit, and what the edit needs in order to take effect.
type Change struct {
	Edit        Edit
	Creates     bool           // the latch probably does not exist yet
	ExpectedIDs []*ExpectedIDs // those that the edit may name
	Known       *record.Header // an earlier header, if any, whose sets the nodes are to check
}

// Apply makes a change and returns the result, once a majority holds it. It runs
// a ballot only when it must, so with Keep it is the read and the keep-alive.
// It outlasts rivals, but not the loss of its quorum.
func (c *Client) Apply(ctx context.Context, name string, change Change) (View, error) {
	var early record.Ballot // asked for along with the read, which saves a creation one round trip
	if change.Creates {
		early = c.newBallot()
	}
	waitedFor := early
	return retry(ctx, func() (View, error) {
		view, err := c.attempt(ctx, name, change, early, &waitedFor)
		early = record.Ballot{} // a ballot may propose only one value
		return view, err
	})
}

// retry repeats attempt while it is raced, after pauses that start at the time
// that an attempt takes, since a rival needs about as long.
func retry(ctx context.Context, attempt func() (View, error)) (View, error) {
	var pauses backoff.BackOff
	for {
		began := time.Now()
		view, err := attempt()
		if !errors.Is(err, ErrRaced) {
			return view, err
		}
		if errors.Is(err, errSlowNode) {
			continue
		}
		if pauses == nil {
			first := min(max(2*time.Since(began), 500*time.Microsecond), quorum.Timeout)
			pauses = clock.NewBackOff(first, max(8*first, 200*time.Millisecond))
		}
		if err := clock.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return View{}, err
		}
	}
}

// attempt reads a majority, and does what decide says.
func (c *Client) attempt(
	ctx context.Context, name string, change Change, early record.Ballot, waitedFor *record.Ballot,
) (View, error) {
	read := fanOut{Call: record.WithSets(c.watching(record.ReadAndRenew(name, early)), name, change.Known)}
	q, err := c.majority(ctx, read, func(q records) bool { return identical(q) != nil })
	if err != nil {
		return View{}, err
	}
	replies := identical(q)
	agreed := replies != nil
	if !agreed {
		replies = freshest(q.Replies, q.Need)
	}
	merged := merge(replies)
	old, err := c.readRepair(ctx, name, &merged, replies)
	if err != nil {
		return View{}, err
	}
	wanted := old.After(change.Edit)

	promisedEarly := early.Nonce != 0 && merged.Promised == early
	if agreed && promisedEarly {
		if err := c.sendExpectedIDs(ctx, name, &wanted.Header, change, replies); err != nil {
			return View{}, err
		}
		return c.accept(ctx, name, early, &merged.Header, wanted)
	}

	switch decide(&merged, &wanted.Header, agreed, *waitedFor) {
	case giveWay:
		*waitedFor = merged.Promised
		return View{}, ErrRaced
	case runBallot:
		if err := c.sendExpectedIDs(ctx, name, &wanted.Header, change, replies); err != nil {
			return View{}, err
		}
		return c.propose(ctx, name, change.Edit)
	case writeBack:
		return c.accept(ctx, name, merged.Accepted, &merged.Header, old)
	default:
		return old, nil
	}
}

// propose runs one ballot.
func (c *Client) propose(ctx context.Context, name string, edit Edit) (View, error) {
	b := c.newBallot()
	promised := func(q records) []reply {
		return q.Agreeing(func(r *record.Record) bool { return r.Promised == b })
	}
	q, err := c.majority(ctx, fanOut{Call: record.Promise(name, b)}, func(q records) bool {
		return promised(q) != nil && identical(q) != nil
	})
	if err != nil {
		return View{}, err
	}
	replies := promised(q)
	if replies == nil {
		return View{}, ErrRaced
	}
	replies = freshest(replies, q.Need)
	merged := merge(replies)
	// Rule: latch/ballot-carries-arrivals
	old, err := c.readRepair(ctx, name, &merged, replies)
	if err != nil {
		return View{}, err
	}
	return c.accept(ctx, name, b, &merged.Header, old.After(edit))
}

// accept is both the second half of a ballot and the write-back of a read.
func (c *Client) accept(ctx context.Context, name string, b record.Ballot, replaced *record.Header, v View) (View, error) {
	callFor := func(setID string) record.Call {
		arrivals := record.Set{ID: setID, Summary: v.source.union}
		return record.WithSets(c.watching(record.Accept(name, b, &v.Header, arrivals)), name, replaced)
	}
	calls := fanOut{Call: callFor("")}
	if len(v.source.filled) > 0 {
		calls.PerNode = map[int]record.Call{}
		for node, setID := range v.source.filled {
			calls.PerNode[node] = callFor(setID)
		}
	}
	accepted := func(q records) []reply {
		return q.Agreeing(func(r *record.Record) bool {
			// Rule: latch/write-back-needs-settled-majority
			return Settled(r, b) && !r.Refused
		})
	}
	q, err := c.majority(ctx, calls, func(q records) bool { return accepted(q) != nil })
	if err != nil {
		return View{}, err
	}
	v.source.accepted = accepted(q)
	if v.source.accepted == nil {
		return View{}, ErrRaced
	}
	return v, nil
}

// majority is quorum.AskMajority, and learns from the promises that it sees.
func (c *Client) majority(ctx context.Context, calls fanOut, good func(records) bool) (records, error) {
	q, err := quorum.AskMajority(ctx, c.group, quorum.Latches, calls, good)
	for _, r := range q.Replies {
		c.Outbid(r.Value.Promised)
	}
	return q, err
}

// Outbid makes the client's further ballots higher than b.
func (c *Client) Outbid(b record.Ballot) {
	for {
		seen := c.highest.Load()
		if seen >= b.Number {
			return
		}
		c.highest.CompareAndSwap(seen, b.Number)
	}
}

// newBallot returns a ballot above all that were seen.
func (c *Client) newBallot() record.Ballot {
	return record.Ballot{Number: c.highest.Load() + 1, Nonce: 1 + rand.Uint64N(record.MaxNonce-1)}
}
