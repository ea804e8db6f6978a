package latch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/latch/scheduler"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/scope"
	"github.com/quorate/quorate/node"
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
	scope    string
}

// WithTTL sets for how long the latch lives on once no handle keeps it alive:
// at least 100 ms, or [Forever]. The default is ten times the group's lease.
func WithTTL(d time.Duration) Option { return func(s *settings) { s.ttl = d } }

// WithDeadline fails the latch with [ErrDeadline], for everybody, if it has not
// opened by t. Later rounds have the same deadline, until one has failed by it.
func WithDeadline(t time.Time) Option { return func(s *settings) { s.deadline = t } }

// WithScope gives the latch a scope, for code that is built on latches, as the recipes
// are. It is part of the name, so calls that join the latch need it too. Latches of one
// name in different scopes are unrelated, and the group's Observer hears only of those
// that have none. A scope is up to 64 bytes, without a colon. Errors call the latch
// by its scope, up to any slash.
func WithScope(name string) Option { return func(s *settings) { s.scope = name } }

// New creates a latch that opens after count count-downs, or joins the one of
// that name with its progress. If that has another count, the error is
// [ErrCountMismatch]. A name is any 1 to 1,024 bytes. A count of 0 is open at once.
func New(ctx context.Context, g *node.Group, name string, count int, opts ...Option) (*Latch, error) {
	if err := checkCount("count", count); err != nil {
		return nil, err
	}
	return createOrJoin(ctx, g, name, &record.Header{Count: count}, nil, opts)
}

// NewNamed creates a latch that opens when each of ids has arrived, or joins the
// one of that name. The order of ids, and repeats, do not matter. If the latch
// waits for other ids, the error is [ErrCountMismatch].
func NewNamed(ctx context.Context, g *node.Group, name string, ids []string, opts ...Option) (*Latch, error) {
	if len(ids) > MaxIDs {
		return nil, fmt.Errorf("%w: there are %d ids; a named latch takes at most 1,000,000", node.ErrConfig, len(ids))
	}
	for i, id := range ids {
		if err := errs.CheckName("id", id); err != nil {
			return nil, fmt.Errorf("ids[%d]: %w", i, err)
		}
	}
	spec := &record.Header{Named: true}
	elements := slices.Compact(slices.Sorted(slices.Values(ids)))
	for i, id := range elements {
		elements[i] = record.Named(id)
		spec.Expected = spec.Expected.With(elements[i])
	}
	spec.Count = len(elements)
	return createOrJoin(ctx, g, name, spec, &register.ExpectedIDs{Tag: spec.ExpectedTag(), Elements: elements}, opts)
}

// NewOpen creates a latch that counts arrivals but cannot open before
// [Latch.Expect] has told it their total, or joins the one of that name. If that
// was created with a count, the error is [ErrCountMismatch].
func NewOpen(ctx context.Context, g *node.Group, name string, opts ...Option) (*Latch, error) {
	return createOrJoin(ctx, g, name, &record.Header{OpenEnded: true, Count: record.UnknownCount}, nil, opts)
}

// Attach joins the current round of an existing latch, or returns [ErrNotFound].
// It creates nothing, so of the options only [WithScope] has an effect.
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
func createOrJoin(
	ctx context.Context, g *node.Group, name string, spec *record.Header, ids *register.ExpectedIDs, opts []Option,
) (*Latch, error) {
	group := quorum.GroupOf(g)
	if err := cmp.Or(quorum.CheckGroup(group), errs.CheckName("latch's name", name)); err != nil {
		return nil, err
	}
	s := settings{ttl: leasesPerTTL * group.Lease}
	for _, opt := range opts {
		opt(&s)
	}
	if s.ttl < quorum.MinLease {
		return nil, fmt.Errorf("%w: WithTTL is %v; use at least %v, or Forever", node.ErrConfig, s.ttl, quorum.MinLease)
	}
	if err := scope.Check(s.scope); err != nil {
		return nil, err
	}
	name = scope.Join(s.scope, name)
	d, err := driverOf(group)
	if err != nil {
		return nil, wrap(name, err)
	}
	var l *Latch
	if spec == nil {
		l, err = d.attach(ctx, name)
	} else {
		l, err = d.create(ctx, name, *spec, ids, s)
	}
	return l, wrap(name, err)
}

func (d *driver) attach(ctx context.Context, name string) (*Latch, error) {
	r := &request{
		call: scheduler.Call{Name: name, FailFast: true},
		join: func(v *register.View) (*Latch, error) { return d.joinCurrent(name, v) },
	}
	if err := d.ask(ctx, r); err != nil {
		return nil, err
	}
	return r.joined, nil
}

func (d *driver) create(
	ctx context.Context, name string, spec record.Header, ids *register.ExpectedIDs, s settings,
) (_ *Latch, err error) {
	spec.TTL = s.ttl
	spec.Creator = rand.Uint64()
	spec.Deadline, err = onNodeClocks(ctx, d.group, s.deadline)
	if err != nil {
		return nil, err
	}
	join := func(v *register.View) (*Latch, error) {
		l, err := d.joinCurrent(name, v)
		if err != nil {
			return nil, err
		}
		if err := mismatch(&spec, &v.Header); err != nil {
			return nil, err
		}
		l.created = v.Creator == spec.Creator
		return l, nil
	}
	for {
		r := &request{
			call:        scheduler.Call{Name: name, Creates: true},
			edit:        register.Create(spec, rand.Uint64),
			expectedIDs: ids,
			join:        join,
		}
		err := d.ask(ctx, r)
		if err == nil {
			return r.joined, nil
		}
		if !errors.Is(err, ErrNotFound) { // otherwise a Delete was combined with it, and came after
			return nil, err
		}
	}
}

// joinCurrent makes a handle on v's round.
func (d *driver) joinCurrent(name string, v *register.View) (*Latch, error) {
	if !v.Exists() || v.Outcome == record.Deleted {
		return nil, ErrNotFound
	}
	return d.newLatch(name, v.Header), nil
}

// onNodeClocks converts a deadline, since our own clock may show any time.
func onNodeClocks(ctx context.Context, g *quorum.Group, deadline time.Time) (clock.NodeTime, error) {
	if deadline.IsZero() {
		return 0, nil
	}
	for {
		now := g.Clock.Now()
		left := time.Until(deadline)
		if g.Clock.Synced() {
			return max(1, g.NodeTime(now).Add(left)), nil
		}
		if err := g.AwaitClocks(ctx, quorum.Latches); err != nil {
			return 0, err
		}
	}
}

func mismatch(spec, found *record.Header) error {
	expectsTheSameIDs := found.Named && spec.Expected == found.Expected
	switch {
	case spec.OpenEnded && found.OpenEnded:
		return nil
	case spec.Named && !expectsTheSameIDs:
		return fmt.Errorf("%w: it does not wait for these ids; use the same, or Delete it first", ErrCountMismatch)
	case spec.Count == found.Count:
		return nil
	case found.Count == record.UnknownCount:
		return fmt.Errorf("%w: its total is not known yet; use NewOpen or Attach", ErrCountMismatch)
	}
	return fmt.Errorf("%w: it has a count of %d; use that, or Delete it first", ErrCountMismatch, found.Count)
}
