package release

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
)

// A storedLatch is what the generator left under a name.
type storedLatch struct {
	round    uint64
	count    int
	arrived  int
	ids      []string // those that have arrived
	missing  []string // those that a named latch waits for
	named    bool
	open     bool
	forever  bool          // otherwise its TTL is an hour
	deadline time.Duration // from the dump, to within deadlineSlack
	err      error
	reason   string
}

const (
	noTotal       = -1
	deadlineSlack = 10 * time.Second

	// Only one node has accepted its abort, so it may go either way.
	undecided = "abort accepted by one"
)

var (
	onlyA = []string{"a"}
	onlyB = []string{"b"}
	aAndB = []string{"a", "b"}

	storedLatches = map[string]storedLatch{
		"untouched":         {count: 2},
		"counted":           {count: 5, arrived: 3, ids: aAndB},
		"bundled":           {count: 1000, arrived: 998, forever: true},
		"named":             {count: 3, arrived: 1, named: true, ids: []string{"db"}, missing: []string{"api", "web"}},
		"open-ended":        {count: noTotal, arrived: 2, ids: aAndB},
		"open-ended, told":  {count: 3, arrived: 1, ids: onlyA, forever: true},
		"deadline ahead":    {count: 2, arrived: 1, ids: onlyA, deadline: time.Hour},
		"odd: {é}|\n\xff":   {count: 2, arrived: 1, named: true, ids: []string{"\x00|;"}, missing: []string{"a b"}},
		"older than node 2": {count: 3, arrived: 1, ids: onlyA, forever: true},
		"reset":             {round: 4, count: 2, arrived: 1, named: true, ids: onlyB, missing: onlyA, forever: true},
		"made again":        {count: 2, arrived: 1, ids: onlyA},
		"abort promised":    {count: 2, arrived: 1, ids: onlyA},

		"opened":             {count: 2, arrived: 2, ids: aAndB, open: true, forever: true},
		"opened, of zero":    {open: true},
		"opened, named":      {count: 2, arrived: 2, ids: aAndB, named: true, open: true},
		"opened, open-ended": {count: 2, arrived: 2, ids: aAndB, open: true},

		"aborted": {
			count: 2, arrived: 1, named: true, ids: onlyA, missing: onlyB,
			err: latch.ErrAborted, reason: `the disk is full | 100% "used"`,
		},
		"aborted, open-ended":   {count: noTotal, forever: true, err: latch.ErrAborted, reason: "no input"},
		"abort accepted by two": {count: 2, arrived: 1, ids: onlyA, err: latch.ErrAborted, reason: "half done"},
		"overdue":               {count: 2, arrived: 1, ids: onlyA, deadline: -time.Second, err: latch.ErrDeadline},
		"overdue, unnoticed":    {count: 1, deadline: -time.Second, err: latch.ErrDeadline},
	}

	absentLatches = []string{"deleted", "expired", "lapsed", "forgotten", "half created"}
)

// wantStoredLatches reads every latch, and then takes it to its end.
func wantStoredLatches(t *testing.T, g *node.Group, taken time.Time) {
	t.Helper()
	ctx := site.Context(t)
	var listed []string
	for info, err := range latch.List(ctx, g) {
		listed = append(listed, site.Value(info, err)(t).Name)
	}
	names := slices.Sorted(maps.Keys(storedLatches))
	want := slices.Sorted(slices.Values(append([]string{undecided}, names...)))
	if !slices.Equal(listed, want) {
		t.Errorf("listed %q, want %q", listed, want)
	}

	for _, name := range names {
		l := site.Value(latch.Attach(ctx, g, name))(t)
		storedLatches[name].verify(t, l, taken)
		storedLatches[name].finish(t, l)
	}
	for _, name := range absentLatches {
		_, err := latch.Attach(ctx, g, name)
		if !errors.Is(err, latch.ErrNotFound) {
			t.Errorf("%s: got %v, want ErrNotFound", name, err)
		}
		l := site.Value(latch.New(ctx, g, name, 7))(t)
		left := site.Value(l.Count(ctx))(t)
		if !l.Created() || left != 7 {
			t.Errorf("%s: made anew: %v, with %d to go", name, l.Created(), left)
		}
	}

	l := site.Value(latch.Attach(ctx, g, undecided))(t)
	err := errors.Join(l.Arrive(ctx, "b"), l.Wait(ctx))
	if err != nil && !errors.Is(err, latch.ErrAborted) {
		t.Errorf("%s: %v", undecided, err)
	}
}

func (want storedLatch) verify(t *testing.T, l *latch.Latch, taken time.Time) {
	t.Helper()
	ctx := site.Context(t)
	got := site.Value(l.Inspect(ctx))(t)
	ttl := time.Hour
	if want.forever {
		ttl = latch.Forever
	}
	wantInfo := latch.Info{
		Name: got.Name, Round: want.round, Count: want.count, Arrived: want.arrived,
		Named: want.named, Open: want.open, TTL: ttl, Err: got.Err, Reason: want.reason,
	}
	if want.deadline != 0 {
		wantInfo.Deadline = taken.Add(want.deadline)
		if got.Deadline.Sub(wantInfo.Deadline).Abs() < deadlineSlack {
			wantInfo.Deadline = got.Deadline
		}
	}
	if got != wantInfo {
		t.Errorf("got %+v, want %+v", got, wantInfo)
	}
	hasReason := got.Err == nil || want.reason == "" || strings.Contains(got.Err.Error(), strconv.Quote(want.reason))
	if !errors.Is(got.Err, want.err) || !hasReason {
		t.Errorf("%q: got the error %v, want %v with %q", got.Name, got.Err, want.err, want.reason)
	}
	ids := site.Value(l.Arrived(ctx))(t)
	if !slices.Equal(ids, want.ids) {
		t.Errorf("%q: %q have arrived, want %q", got.Name, ids, want.ids)
	}
	if want.named {
		missing := site.Value(l.Missing(ctx))(t)
		if !slices.Equal(missing, want.missing) {
			t.Errorf("%q: %q are missing, want %q", got.Name, missing, want.missing)
		}
	}
}

// finish shows that a running latch takes exactly the arrivals that it lacks,
// and that any latch can start a next round.
func (want storedLatch) finish(t *testing.T, l *latch.Latch) {
	t.Helper()
	ctx := site.Context(t)
	if !want.open && want.err == nil {
		if want.count == noTotal {
			want.count = want.arrived + 1
			site.Must(t, l.Expect(ctx, want.count))
		}
		for _, id := range want.ids {
			site.Must(t, l.Arrive(ctx, id)) // they have counted already
		}
		lacking := want.missing
		if !want.named {
			lacking = []string{"x", "y"}[:want.count-want.arrived]
		}
		for i, id := range lacking {
			left := site.Value(l.Count(ctx))(t)
			if left != len(lacking)-i {
				t.Errorf("%+v: %d are left before %q", want, left, lacking[i:])
			}
			site.Must(t, l.Arrive(ctx, id))
		}
	}
	err := l.Wait(ctx)
	if !errors.Is(err, want.err) {
		t.Errorf("%+v: Wait returned %v", want, err)
	}
	next := site.Value(l.Reset(ctx))(t)
	if next.Round() != want.round+1 {
		t.Errorf("%+v: the next round is %d", want, next.Round())
	}
}
