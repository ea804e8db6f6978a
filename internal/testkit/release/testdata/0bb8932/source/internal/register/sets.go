package register

import (
	"context"
	"maps"
	"slices"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// firstPage is where level starts: nodes mostly differ by their last few arrivals.
const firstPage = 64

// A source says where the sets of a view are to be had.
type source struct {
	union    store.Summary  // of the arrivals
	filled   map[int]string // the nodes that were given all of them, with their sets' births
	arrivals replica        // on one node
	roster   replica        // on the same node
	accepted []reply        // of the nodes that have just accepted the view
}

// A replica is one node's part in level: the set that it had at first, and what
// that has turned out to lack.
type replica struct {
	node   int
	who    store.Incarnation
	had    store.Set
	lacked map[store.Member]struct{}
	holds  store.Summary // of had and lacked together
	unread int           // the members of had below this rank have not been offered to the others
}

func newReplica(r reply, tag store.Tag) replica {
	had := r.Value.Set(tag)
	return replica{node: r.Node, who: r.Standing.Who, had: had, holds: had.Summary, unread: had.Size}
}

func (r *replica) gain(members []store.Member) {
	for _, m := range members {
		if _, known := r.lacked[m]; !known {
			if r.lacked == nil {
				r.lacked = map[store.Member]struct{}{}
			}
			r.lacked[m], r.holds = struct{}{}, r.holds.With(m)
		}
	}
}

func even(replicas []replica) bool {
	return !slices.ContainsFunc(replicas, func(r replica) bool { return r.holds != replicas[0].holds })
}

// unite gives each of the replying nodes the roster and all the arrivals that
// any of them has for m's round, and returns the view. A latch that has lapsed
// is no latch.
func (c *Client) unite(ctx context.Context, name string, m *store.Record, replies []reply) (View, error) {
	if m.Lapsed || !m.Exists() {
		return View{}, nil
	}
	v := View{Header: m.Header}
	if m.Roster.Size > 0 {
		rosters, err := c.level(ctx, name, m.RosterTag(), replies)
		if err != nil {
			return View{}, err
		}
		v.source.roster = rosters[0]
	}
	replicas, err := c.level(ctx, name, m.Round.Tag(), replies)
	if err != nil {
		return View{}, err
	}
	v.source.arrivals, v.source.union, v.Arrived = replicas[0], replicas[0].holds, replicas[0].holds.Arrivals()
	if v.Arrived > 0 {
		v.source.filled = make(map[int]string, len(replicas))
		for _, r := range replicas {
			v.source.filled[r.node] = r.had.Birth
		}
	}
	return v, nil
}

// level copies between the nodes' sets until each has the union of what they had
// when they replied. It works backward from the newest members and stops once the
// summaries agree, so its cost follows the age of the differences, not the size
// of the sets, and arrivals that go on meanwhile do not prolong it.
func (c *Client) level(ctx context.Context, name string, tag store.Tag, replies []reply) ([]replica, error) {
	replicas := make([]replica, len(replies))
	for i, r := range replies {
		replicas[i] = newReplica(r, tag)
	}
	for page := firstPage; !even(replicas); page = min(4*page, store.PageSize) {
		if !slices.ContainsFunc(replicas, func(r replica) bool { return r.unread > 0 }) {
			return nil, store.ErrDamagedSet // all is copied, so a digest is wrong
		}
		for i := range replicas {
			from := &replicas[i]
			if from.unread == 0 || even(replicas) {
				continue
			}
			members, err := c.fetch(ctx, name, from, max(0, from.unread-page), from.unread)
			from.unread -= len(members)
			for j := 0; err == nil && j < len(replicas); j++ {
				if j != i {
					var lacking []store.Member
					lacking, err = c.offer(ctx, name, &replicas[j], members, true)
					replicas[j].gain(lacking)
				}
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return replicas, nil
}

func (c *Client) fetch(ctx context.Context, name string, r *replica, from, to int) ([]store.Member, error) {
	members, err := c.slice(ctx, r, store.Fetch(name, r.had.Tag, from, to))
	if err == nil && len(members) != to-from {
		return nil, ErrRaced
	}
	return members, err
}

// offer returns those of members that r did not have.
func (c *Client) offer(ctx context.Context, name string, r *replica, members []store.Member, fill bool) ([]store.Member, error) {
	return c.slice(ctx, r, store.Offer(name, r.had, members, fill))
}

// slice runs op on r's node, and makes sure that it met the same set as before.
func (c *Client) slice(ctx context.Context, r *replica, op store.Op[store.Slice]) ([]store.Member, error) {
	got, err := link.One(ctx, c.group, r.node, op)
	if err != nil {
		return nil, raced(ctx, err)
	}
	if r.had.Birth == "" {
		r.had.Birth = got.Value.Birth
	}
	if got.Value.Birth != r.had.Birth || got.Standing.Who != r.who {
		return nil, ErrRaced
	}
	return got.Value.Members, nil
}

// stage sends h's roster to all nodes, if h is new with this change. It needs no
// ballot, as a node accepts the header only once it has the whole roster.
func (c *Client) stage(ctx context.Context, name string, h *store.Header, change Change, replies []reply) error {
	tag := h.RosterTag()
	if !slices.ContainsFunc(replies, func(r reply) bool { return r.Value.Set(tag).Summary != h.Roster }) {
		return nil
	}
	for page := range slices.Chunk(change.Rosters[tag], store.PageSize) {
		poll := link.Poll[store.Slice]{Op: store.Offer(name, store.Set{Tag: tag}, page, true)}
		if _, err := link.Majority(ctx, c.group, link.Latches, poll, nil); err != nil {
			return err
		}
	}
	return nil
}

// Arrived returns, sorted, the ids of v's named arrivals.
func (c *Client) Arrived(ctx context.Context, name string, v *View) ([]string, error) {
	return c.ids(ctx, name, v.source.arrivals, store.Unknown, func(page []store.Member) ([]store.Member, error) { return page, nil })
}

// Missing returns, sorted, the ids on v's roster that have not arrived. It may
// stop once it has found enough.
func (c *Client) Missing(ctx context.Context, name string, v *View, enough int) ([]string, error) {
	arrivals := v.source.arrivals
	return c.ids(ctx, name, v.source.roster, enough, func(page []store.Member) (missing []store.Member, err error) {
		if missing = page; arrivals.had.Size > 0 {
			missing, err = c.offer(ctx, name, &arrivals, page, false)
		}
		return slices.DeleteFunc(missing, func(m store.Member) bool { _, came := arrivals.lacked[m]; return came }), err
	})
}

// ids goes through all that r holds, a page at a time, and collects what pick keeps.
func (c *Client) ids(ctx context.Context, name string, r replica, enough int, pick func([]store.Member) ([]store.Member, error)) (ids []string, err error) {
	lacked := slices.Collect(maps.Keys(r.lacked))
	for from := 0; len(ids) < enough && (from < r.had.Size || len(lacked) > 0); from += store.PageSize {
		var page []store.Member
		if from < r.had.Size {
			page, err = c.fetch(ctx, name, &r, from, min(from+store.PageSize, r.had.Size))
		} else {
			n := min(len(lacked), store.PageSize)
			page, lacked = lacked[:n], lacked[n:]
		}
		if err == nil {
			page, err = pick(page)
		}
		if err != nil {
			return nil, err
		}
		for _, m := range page {
			if id, named := store.ID(m); named {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return ids, nil
}
