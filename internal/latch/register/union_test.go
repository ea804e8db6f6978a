package register_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/site"
)

// silence matches the causes that an error gives for a node that has not answered in time.
var silence = regexp.MustCompile(`no reply for|timeout`)

// answered returns the result of a call that must succeed. It asks again after a silence,
// which on a busy machine may be a process that was not scheduled.
func answered[T any](t *rapid.T, call func() (T, error)) T {
	t.Helper()
	const attempts = 5
	for attempt := 1; ; attempt++ {
		value, err := call()
		if err == nil {
			return value
		}
		// Arrived and Missing report the silence of a single node as ErrRaced.
		wasSilent := silence.MatchString(err.Error()) || errors.Is(err, register.ErrRaced)
		if attempt == attempts || !wasSilent {
			t.Fatal(err)
		}
	}
}

func ask[R any](t *rapid.T, g *quorum.Group, node int, call script.TypedCall[R]) R {
	t.Helper()
	return answered(t, func() (quorum.Reply[R], error) { return quorum.AskNode(t.Context(), g, node, call) }).Value
}

// A3: whatever parts of the arrivals two nodes hold, and in whichever order, a
// read finds their union and leaves it on both.
func TestReadRepairsDifferingSets(t *testing.T) {
	s := site.New(t, site.Options{Lease: 5 * time.Second, Real: true})
	p := s.Join()
	p.AwaitFullService()
	s.Kill(2)
	ctx := t.Context()
	g := quorum.GroupOf(p.Group)
	client := register.NewClient(g)

	ids := make([]string, 600)
	elements := make([]record.Element, len(ids))
	spec := record.Header{Count: len(ids), Named: true, TTL: time.Hour}
	for i := range ids {
		ids[i] = fmt.Sprintf("id-%03d", i)
		elements[i] = record.Named(ids[i])
		spec.Expected = spec.Expected.With(elements[i])
	}
	create := register.Change{
		Edit:        register.Create(spec, rand.Uint64),
		ExpectedIDs: []*register.ExpectedIDs{{Tag: spec.ExpectedTag(), Elements: elements}},
	}

	latches := 0
	rapid.Check(t, func(t *rapid.T) {
		latches++
		name := fmt.Sprint("latch ", latches)
		v := answered(t, func() (register.View, error) { return client.Apply(ctx, name, create) })

		came := map[string]bool{}
		for range rapid.IntRange(0, 8).Draw(t, "batches") {
			from := rapid.IntRange(0, len(ids)-1).Draw(t, "from")
			to := min(from+rapid.SampledFrom([]int{1, 5, 64, 65, record.PageSize}).Draw(t, "size"), len(ids))
			for _, node := range rapid.SampledFrom([][]int{{0}, {1}, {0, 1}}).Draw(t, "nodes") {
				ask(t, g, node, record.Arrive(name, &v.Header, elements[from:to]))
			}
			for _, id := range ids[from:to] {
				came[id] = true
			}
		}

		read := register.Change{Edit: register.Keep}
		v = answered(t, func() (register.View, error) { return client.Apply(ctx, name, read) })
		arrived := answered(t, func() ([]string, error) { return client.Arrived(ctx, name, &v) })
		missing := answered(t, func() ([]string, error) { return client.Missing(ctx, name, &v, len(ids)) })
		want := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !came[id] })
		if !slices.Equal(arrived, want) || v.Arrived != len(want) {
			t.Fatalf("%d arrived: %v, want %v", v.Arrived, arrived, want)
		}
		want = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return came[id] })
		if !slices.Equal(missing, want) {
			t.Fatalf("missing: %v, want %v", missing, want)
		}
		for node := range 2 {
			stored := ask(t, g, node, record.Get(name))
			size := stored.Set(v.Round.Tag()).Size
			if size != len(came) {
				t.Fatalf("node %d holds %d of %d arrivals", node, size, len(came))
			}
		}
	})
}
