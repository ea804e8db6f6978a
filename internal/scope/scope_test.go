package scope

import (
	"testing"

	"pgregory.net/rapid"
)

func TestSplitUndoesJoin(t *testing.T) {
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{prefix, separator, "once", "a", "\xff"}), 1, 4)
	rapid.Check(t, func(t *rapid.T) {
		scope := rapid.SampledFrom([]string{"", "once", "a"}).Draw(t, "scope")
		var name string
		for _, part := range parts.Draw(t, "name") {
			name += part
		}
		gotScope, gotName := Split(Join(scope, name))
		if gotScope != scope || gotName != name {
			t.Fatalf("%q in %q came back as %q in %q", name, scope, gotName, gotScope)
		}
	})
}
