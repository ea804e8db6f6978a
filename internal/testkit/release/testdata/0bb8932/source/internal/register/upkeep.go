package register

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// Sweep expires a latch that has lapsed, and frees its name if every node takes part.
func (c *Client) Sweep(ctx context.Context, name string) error {
	q, err := c.majority(ctx, link.Poll[*store.Record]{Op: store.Peek(name)}, nil)
	if err != nil {
		return err
	}
	m := merge(q.Replies)
	someDown := slices.ContainsFunc(c.group.Nodes, func(n link.Node) bool { return n.Standing().Down != nil })
	if !m.Lapsed || !m.Exists() && someDown {
		return nil
	}
	v, err := c.propose(ctx, name, Keep)
	if err != nil || v.Exists() {
		return err
	}
	// A node that missed the expiry would bring the latch back, once the others had forgotten it.
	b := v.source.accepted[0].Value.Accepted
	all, err := link.Gather(ctx, c.group, link.Poll[*store.Record]{Op: store.Accept(name, b, &v.Header, store.Set{})})
	if len(all) < len(c.group.Nodes) || slices.ContainsFunc(all, func(r reply) bool { return r.Err != nil || !settled(r.Value, b) }) {
		return err
	}
	_, err = link.Gather(ctx, c.group, link.Poll[store.None]{Op: store.Forget(name, b)})
	return err
}

// CatchUp makes what a node has lost irrelevant: after a new ballot on every
// name, nothing depends on it. The node must have sat out for a lease, so that
// no reply of its earlier incarnation still counts. The caller then marks it.
func (c *Client) CatchUp(ctx context.Context, node int) error {
	names, err := c.inventory(ctx, node)
	if err != nil {
		return err
	}
	for _, err := range link.Each(names, func(name string) (store.None, error) { return store.None{}, c.reballot(ctx, name, node) }) {
		if err != nil {
			return err
		}
	}
	return nil
}

// reballot runs a ballot that keeps the header. It rides out a lost quorum, since
// giving up would throw away the ballots on all the other names.
func (c *Client) reballot(ctx context.Context, name string, node int) error {
	v, err := c.retry(ctx, func() (View, error) {
		v, err := c.propose(ctx, name, Keep)
		return v, raced(ctx, err)
	})
	if lost, ok := errors.AsType[*quorum.Failure](err); ok && lost.Is(quorum.ErrDamaged) {
		return nil // every majority has a damaged record, so nobody can use this latch anyway
	}
	if err != nil {
		return fmt.Errorf("latch %q: %w", name, err)
	}
	c.restock(ctx, name, &v, node)
	return nil
}

// inventory returns the names that need a ballot, and raises the node's floor.
// The floors are read after the names, so that a name which is forgotten in
// between is covered by one or the other.
func (c *Client) inventory(ctx context.Context, node int) ([]string, error) {
	listed, err := link.Names(ctx, c.group, link.Latches, store.Latches)
	if err != nil {
		return nil, err
	}
	floors, err := link.Majority(ctx, c.group, link.Latches, link.Poll[store.Ballot]{Op: store.Floor(store.Ballot{})}, nil)
	if err != nil {
		return nil, err
	}
	highest := slices.MaxFunc(floors.Replies, func(a, b link.Reply[store.Ballot]) int { return a.Value.Compare(b.Value) })
	if _, err := link.One(ctx, c.group, node, store.Floor(highest.Value)); err != nil {
		return nil, err
	}
	own := map[string]struct{}{}
	page, err := link.One(ctx, c.group, node, store.List(store.Latches, ""))
	if err == nil {
		err = link.Pages(ctx, c.group, store.Latches, page, own)
	}
	names := slices.AppendSeq(listed, maps.Keys(own))
	slices.Sort(names)
	return slices.Compact(names), err
}

// restock copies the sets of a view that was just accepted to a node that lacks
// them. Safety does not need it, so it may fail. But the first callers to depend on the node
// would otherwise each have to do the copying, and wait for it.
func (c *Client) restock(ctx context.Context, name string, v *View, node int) {
	if v.Arrived == 0 && v.Roster.Size == 0 || slices.ContainsFunc(v.source.accepted, func(r reply) bool { return r.Node == node }) {
		return
	}
	from := v.source.accepted[0]
	blank := reply{Node: node, Value: &store.Record{}, Standing: c.group.Nodes[node].Standing()}
	if copied, err := c.unite(ctx, name, from.Value, []reply{from, blank}); err == nil {
		arrivals := store.Set{Birth: copied.source.filled[node], Summary: copied.source.union}
		_, _ = link.One(ctx, c.group, node, store.Accept(name, from.Value.Accepted, &v.Header, arrivals))
	}
}
