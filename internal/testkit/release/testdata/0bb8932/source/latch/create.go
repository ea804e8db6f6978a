package latch

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/register"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
)

const (
	// MaxCount is the highest count of a latch.
	MaxCount = 100_000_000
	// MaxIDs is the most ids that a named latch can wait for.
	MaxIDs = 1_000_000
	// Forever is the TTL that keeps a latch until it is deleted.
	Forever time.Duration = math.MaxInt64

	leasesPerTTL = 10
)

// An Option configures a latch. The options of the call that creates it are
// stored with it, and those of calls that join it are ignored.
type Option func(*settings)

type settings struct {
	ttl      time.Duration
	deadline time.Time
}

// WithTTL sets for how long the latch lives on once no handle keeps it alive:
// at least 100 ms, or [Forever]. The default is ten times the group's lease.
func WithTTL(d time.Duration) Option { return func(s *settings) { s.ttl = d } }

// WithDeadline fails the latch with [ErrDeadline], for everybody, if it has not
// opened by t. Later rounds have the same deadline, until one has failed by it.
func WithDeadline(t time.Time) Option { return func(s *settings) { s.deadline = t } }

// New creates a latch that opens after count count-downs, or joins the one of
// that name with its progress. If that has another count, the error is
// [ErrCountMismatch]. A name is any 1 to 1,024 bytes. A count of 0 is open at once.
func New(ctx context.Context, g *node.Group, name string, count int, opts ...Option) (*Latch, error) {
	if err := checkCount("count", count); err != nil {
		return nil, err
	}
	return createOrJoin(ctx, g, name, &store.Header{Count: count}, nil, opts)
}

// NewNamed creates a latch that opens when each of ids has arrived, or joins the
// one of that name. The order of ids, and repeats, do not matter. If the latch
// waits for other ids, the error is [ErrCountMismatch].
func NewNamed(ctx context.Context, g *node.Group, name string, ids []string, opts ...Option) (*Latch, error) {
	if len(ids) > MaxIDs {
		return nil, fmt.Errorf("%w: there are %d ids; a named latch takes at most 1,000,000", node.ErrConfig, len(ids))
	}
	for i, id := range ids {
		if err := link.CheckName("id", id); err != nil {
			return nil, fmt.Errorf("ids[%d]: %w", i, err)
		}
	}
	spec := &store.Header{Named: true}
	roster := slices.Compact(slices.Sorted(slices.Values(ids)))
	for i, id := range roster {
		roster[i] = store.Named(id)
		spec.Roster = spec.Roster.With(roster[i])
	}
	spec.Count = len(roster)
	return createOrJoin(ctx, g, name, spec, roster, opts)
}

// NewOpen creates a latch that counts arrivals but cannot open before
// [Latch.Expect] has told it their total, or joins the one of that name. If that
// was created with a count, the error is [ErrCountMismatch].
func NewOpen(ctx context.Context, g *node.Group, name string, opts ...Option) (*Latch, error) {
	return createOrJoin(ctx, g, name, &store.Header{OpenEnded: true, Count: store.Unknown}, nil, opts)
}

// Attach joins the current round of an existing latch, or returns [ErrNotFound].
// It creates nothing, so valid options have no effect.
func Attach(ctx context.Context, g *node.Group, name string, opts ...Option) (*Latch, error) {
	return createOrJoin(ctx, g, name, nil, nil, opts)
}

func checkCount(field string, count int) error {
	if count < 0 || count > MaxCount {
		return fmt.Errorf("%w: the %s is %d; it cannot be negative, or above 100,000,000", node.ErrConfig, field, count)
	}
	return nil
}

// createOrJoin joins a latch. If spec is set, it creates one like that if there is none.
func createOrJoin(ctx context.Context, g *node.Group, name string, spec *store.Header, roster []store.Member, opts []Option) (*Latch, error) {
	group := link.Of(g)
	if err := cmp.Or(link.CheckGroup(group), link.CheckName("latch's name", name)); err != nil {
		return nil, err
	}
	s := settings{ttl: leasesPerTTL * group.Lease}
	for _, opt := range opts {
		opt(&s)
	}
	if s.ttl < link.MinLease {
		return nil, fmt.Errorf("%w: WithTTL is %v; use at least %v, or Forever", node.ErrConfig, s.ttl, link.MinLease)
	}
	c, err := link.Attach(group, link.Latches, startCoordinator)
	if err != nil {
		return nil, wrap(name, err)
	}
	join := call{name: name, edit: register.Keep, join: func(v *register.View) (*Latch, error) {
		if !v.Exists() || v.Outcome == store.Deleted {
			return nil, ErrNotFound
		}
		if err := mismatch(spec, &v.Header); err != nil {
			return nil, err
		}
		return c.newHandle(name, v.Header, spec != nil && spec.Maker == v.Maker), nil
	}}
	if spec != nil {
		spec.TTL, spec.Maker = s.ttl, rand.Uint64()
		if !s.deadline.IsZero() { // on the nodes' clocks, since ours may show any time
			spec.Deadline = max(1, group.NodeTime(group.Clock.Now()).Add(time.Until(s.deadline)))
		}
		join.edit, join.patient, join.spec, join.roster = register.Create(*spec, rand.Uint64), true, spec, roster
	}
	for {
		attempt := join
		// A Delete may be combined with the creation, and come after it.
		if r, err := c.ask(ctx, &attempt); spec == nil || err != ErrNotFound { //nolint:errorlint // the very value
			return r.handle, wrap(name, err)
		}
	}
}

func mismatch(spec, found *store.Header) error {
	switch {
	case spec == nil || spec.OpenEnded && found.OpenEnded:
		return nil
	case spec.Named && (!found.Named || spec.Roster != found.Roster):
		return fmt.Errorf("%w: it does not wait for these ids; use the same, or Delete it first", ErrCountMismatch)
	case spec.Count == found.Count:
		return nil
	case found.Count == store.Unknown:
		return fmt.Errorf("%w: its total is not known yet; use NewOpen or Attach", ErrCountMismatch)
	}
	return fmt.Errorf("%w: it has a count of %d; use that, or Delete it first", ErrCountMismatch, found.Count)
}

func (c *coordinator) newHandle(name string, header store.Header, created bool) *Latch {
	return &Latch{
		coordinator: c, name: name, header: header, created: created, left: header.Count,
		done: make(chan struct{}), failed: make(chan struct{}),
	}
}
