// Package register is the latch's protocol. A latch is one CASPaxos register
// whose value is a header and a set of arrivals. Changing the header takes a
// ballot; adding an arrival or renewing the TTL takes none, since those only grow.
package register

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// ErrRaced ends an attempt that another client, or the loss of a node, has
// overtaken. A fresh look at the nodes is the remedy.
var ErrRaced = errors.New("the latch changed meanwhile")

// A Client works on the latches of one group. It is safe for concurrent use.
type Client struct {
	group   *link.Group
	highest atomic.Uint64 // ballot number seen, on any name, so that a bid tends to clear the floor
}

// NewClient returns a client for g.
func NewClient(g *link.Group) *Client { return &Client{group: g} }

// A Change is an Edit, and what the edit needs in order to take effect.
type Change struct {
	Edit    Edit
	Creates bool                         // the latch probably does not exist yet
	Rosters map[store.Tag][]store.Member // those that the edit may name
}

// Apply makes a change and returns the result, once a majority holds it. It runs
// a ballot only when it must, so with Keep it is the read and the keep-alive.
// It outlasts rivals, but not the loss of its quorum.
func (c *Client) Apply(ctx context.Context, name string, change Change) (View, error) {
	var bid store.Ballot
	if change.Creates {
		bid = c.ballot()
	}
	waitedFor := bid
	return c.retry(ctx, func() (View, error) {
		view, err := c.attempt(ctx, name, change, bid, &waitedFor)
		bid = store.Ballot{} // a ballot may propose only one value
		return view, err
	})
}

// retry repeats attempt while it is raced, after pauses that start at the time
// that an attempt takes, since a rival needs about as long.
func (c *Client) retry(ctx context.Context, attempt func() (View, error)) (View, error) {
	var pauses backoff.BackOff
	for {
		began := time.Now()
		view, err := attempt()
		if !errors.Is(err, ErrRaced) {
			return view, err
		}
		if pauses == nil {
			first := min(max(2*time.Since(began), 500*time.Microsecond), link.Patience)
			pauses = link.NewBackOff(first, max(8*first, 200*time.Millisecond))
		}
		if err := link.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return View{}, err
		}
	}
}

func (c *Client) attempt(ctx context.Context, name string, change Change, bid store.Ballot, waitedFor *store.Ballot) (View, error) {
	q, err := c.majority(ctx, link.Poll[*store.Record]{Op: store.Look(name, bid)}, func(q records) bool { return identical(q) != nil })
	if err != nil {
		return View{}, err
	}
	replies := identical(q)
	agreed := replies != nil
	if !agreed {
		replies = foremost(q.Replies, q.Need)
	}
	m := merge(replies)
	old, err := c.unite(ctx, name, &m, replies)
	if err != nil {
		return View{}, err
	}
	wanted := old.After(change.Edit)
	if won := agreed && bid.Nonce != 0 && m.Promised == bid; won {
		if err := c.stage(ctx, name, &wanted.Header, change, replies); err != nil {
			return View{}, err
		}
		return c.accept(ctx, name, bid, wanted)
	}

	switch decide(&m, &wanted.Header, agreed, *waitedFor) {
	case giveWay:
		*waitedFor = m.Promised
		return View{}, ErrRaced
	case runBallot:
		if err := c.stage(ctx, name, &wanted.Header, change, replies); err != nil {
			return View{}, err
		}
		return c.propose(ctx, name, change.Edit)
	case writeBack:
		return c.accept(ctx, name, m.Accepted, old)
	default:
		return old, nil
	}
}

// propose runs one ballot.
func (c *Client) propose(ctx context.Context, name string, edit Edit) (View, error) {
	b := c.ballot()
	promised := func(q records) []reply { return q.Agreeing(func(r *store.Record) bool { return r.Promised == b }) }
	q, err := c.majority(ctx, link.Poll[*store.Record]{Op: store.Promise(name, b)}, func(q records) bool {
		return promised(q) != nil && identical(q) != nil
	})
	if err != nil {
		return View{}, err
	}
	replies := promised(q)
	if replies == nil {
		return View{}, ErrRaced
	}
	replies = foremost(replies, q.Need)
	m := merge(replies)
	old, err := c.unite(ctx, name, &m, replies)
	if err != nil {
		return View{}, err
	}
	return c.accept(ctx, name, b, old.After(edit))
}

// accept is both the second half of a ballot and the write-back of a read.
func (c *Client) accept(ctx context.Context, name string, b store.Ballot, v View) (View, error) {
	poll := link.Poll[*store.Record]{Op: store.Accept(name, b, &v.Header, store.Set{Summary: v.source.union})}
	if len(v.source.filled) > 0 {
		poll.Instead = map[int]store.Op[*store.Record]{}
		for node, birth := range v.source.filled {
			poll.Instead[node] = store.Accept(name, b, &v.Header, store.Set{Birth: birth, Summary: v.source.union})
		}
	}
	accepted := func(q records) []reply {
		return q.Agreeing(func(r *store.Record) bool { return settled(r, b) && !r.Refused })
	}
	q, err := c.majority(ctx, poll, func(q records) bool { return accepted(q) != nil })
	if err != nil {
		return View{}, err
	}
	if v.source.accepted = accepted(q); v.source.accepted == nil {
		return View{}, ErrRaced
	}
	return v, nil
}

// Arrivals is the result of Arrive.
type Arrivals struct {
	Counted   bool // otherwise: read, and try again unless the round has an outcome
	Opened    bool
	Left      int // if Counted: at most so many are to come
	Strangers []store.Member
}

// Arrive adds at most store.PageSize members to h's round.
func (c *Client) Arrive(ctx context.Context, name string, h *store.Header, members []store.Member) (Arrivals, error) {
	stored := func(q records) []reply {
		for _, candidate := range q.Replies {
			if replies := q.Agreeing(func(r *store.Record) bool {
				return r.Round == h.Round && r.Outcome == store.Running && !r.Lapsed && settled(r, candidate.Value.Accepted)
			}); replies != nil {
				return replies
			}
		}
		return nil
	}
	q, err := c.majority(ctx, link.Poll[*store.Record]{Op: store.Arrive(name, h, members)}, func(q records) bool { return stored(q) != nil })
	if err != nil {
		return Arrivals{}, err
	}
	var result Arrivals
	if i := slices.IndexFunc(q.Replies, func(r reply) bool { return len(r.Value.Strangers) > 0 }); i >= 0 {
		result.Strangers = q.Replies[i].Value.Strangers
	}
	full, tag := 0, h.Round.Tag()
	for _, r := range stored(q) {
		result.Counted, result.Left = true, r.Value.Count-r.Value.Set(tag).Arrivals()
		if result.Left <= 0 {
			full++
		}
	}
	result.Opened = full >= q.Need
	return result, nil
}

// Glance returns what a majority shows, without renewing the latch or settling
// anything. It may be a little behind, so it is for display only.
func (c *Client) Glance(ctx context.Context, name string) (View, error) {
	q, err := c.majority(ctx, link.Poll[*store.Record]{Op: store.Peek(name)}, nil)
	if err != nil {
		return View{}, err
	}
	m := merge(q.Replies)
	if m.Lapsed {
		return View{}, nil
	}
	v := View{Header: m.Header}
	for _, r := range q.Replies {
		v.Arrived = max(v.Arrived, r.Value.Set(m.Round.Tag()).Arrivals())
	}
	return v, nil
}

func (c *Client) majority(ctx context.Context, poll link.Poll[*store.Record], good func(records) bool) (records, error) {
	q, err := link.Majority(ctx, c.group, link.Latches, poll, good)
	for _, r := range q.Replies {
		for seen := c.highest.Load(); seen < r.Value.Promised.Number; seen = c.highest.Load() {
			c.highest.CompareAndSwap(seen, r.Value.Promised.Number)
		}
	}
	return q, err
}

// ballot returns a ballot above all that were seen.
func (c *Client) ballot() store.Ballot {
	return store.Ballot{Number: c.highest.Load() + 1, Nonce: 1 + rand.Uint64N(store.MaxNonce-1)}
}

// raced turns the failure of a single node into ErrRaced: whether there is
// still a quorum is for the next look to tell.
func raced(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || quorum.Permanent(err) || errors.Is(err, quorum.ErrClosed) {
		return err
	}
	return ErrRaced
}
