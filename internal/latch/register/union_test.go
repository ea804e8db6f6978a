package register_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/latch/register"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/site"
)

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
		succeed := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		latches++
		name := fmt.Sprint("latch ", latches)
		v, err := client.Apply(ctx, name, create)
		succeed(err)

		came := map[string]bool{}
		for range rapid.IntRange(0, 8).Draw(t, "batches") {
			from := rapid.IntRange(0, len(ids)-1).Draw(t, "from")
			to := min(from+rapid.SampledFrom([]int{1, 5, 64, 65, record.PageSize}).Draw(t, "size"), len(ids))
			for _, node := range rapid.SampledFrom([][]int{{0}, {1}, {0, 1}}).Draw(t, "nodes") {
				_, err := quorum.AskNode(ctx, g, node, record.Arrive(name, &v.Header, elements[from:to]))
				succeed(err)
			}
			for _, id := range ids[from:to] {
				came[id] = true
			}
		}

		v, err = client.Apply(ctx, name, register.Change{Edit: register.Keep})
		succeed(err)
		arrived, err := client.Arrived(ctx, name, &v)
		succeed(err)
		missing, err := client.Missing(ctx, name, &v, len(ids))
		succeed(err)
		want := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !came[id] })
		if !slices.Equal(arrived, want) || v.Arrived != len(want) {
			t.Fatalf("%d arrived: %v, want %v", v.Arrived, arrived, want)
		}
		want = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return came[id] })
		if !slices.Equal(missing, want) {
			t.Fatalf("missing: %v, want %v", missing, want)
		}
		for node := range 2 {
			reply, err := quorum.AskNode(ctx, g, node, record.Get(name))
			succeed(err)
			size := reply.Value.Set(v.Round.Tag()).Size
			if size != len(came) {
				t.Fatalf("node %d holds %d of %d arrivals", node, size, len(came))
			}
		}
	})
}
