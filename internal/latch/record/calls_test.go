package record_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

// A2: what a lost notification said can be asked for.
func TestChanges(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	n.Create("old", 2)
	h := n.Create("a", 2)
	n.Pass(time.Microsecond)
	scriptnode.Do(n, record.ReadAndRenew("old", record.Ballot{}))
	scriptnode.Do(n, record.Arrive("a", h, []record.Element{record.Named("ann")}))
	if got := scriptnode.Do(n, record.Changes(n.Now, 1)); got.Many || !slices.Equal(got.Names, []string{"a"}) {
		t.Errorf("recent changes: %+v", got)
	}
	if got := scriptnode.Do(n, record.Changes(scriptnode.Epoch, 1)); !got.Many {
		t.Errorf("two changes under a limit of one: %+v", got)
	}
	for want, names := range map[string][]string{"a": {"old", "a", "absent"}, "": {"old"}} {
		got := scriptnode.Do(n, record.ChangesAmong(n.Now, names))
		if strings.Join(got.Names, ",") != want {
			t.Errorf("recent changes among %q: %+v", names, got)
		}
	}
}

// A3: what a set held when it had a given size can be read later.
func TestSetsKeepTheirPrefixes(t *testing.T) {
	t.Parallel()
	n := scriptnode.Start(t)
	h := n.Create("a", 3, record.Named("zoe"))
	then := scriptnode.Do(n, record.Get("a")).Set(h.Round.Tag())
	scriptnode.Do(n, record.Arrive("a", h, []record.Element{record.Named("ann")}))
	if got := scriptnode.Do(n, record.Fetch("a", then.Tag, 0, then.Size)); got.SetID != then.ID || !slices.Equal(got.Elements, []record.Element{record.Named("zoe")}) {
		t.Errorf("fetched %q", got)
	}
	got := scriptnode.Do(n, record.Offer("a", then, []record.Element{record.Named("ann"), record.Named("zoe"), record.Named("cy")}, false))
	if !slices.Equal(got.Elements, []record.Element{record.Named("ann"), record.Named("cy")}) || scriptnode.Do(n, record.Get("a")).Set(then.Tag).Size != 2 {
		t.Errorf("lacking %q", got)
	}
}
