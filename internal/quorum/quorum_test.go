package quorum_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/quorum"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// L1, A3: any two majorities share a node, and no smaller size would do.
func TestMajoritiesOverlap(t *testing.T) {
	for n := 1; n < 20; n++ {
		if size := quorum.Majority(n); 2*size <= n || 2*(size-1) > n {
			t.Errorf("a majority of %d is %d", n, size)
		}
		for failed := range n + 1 {
			if got, want := quorum.Lost(n, failed), 2*failed >= n; got != want {
				t.Errorf("Lost(%d, %d) = %v", n, failed, got)
			}
		}
	}
}

func TestReachedAgainstCounting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.IntRange(0, 9), 1, 7).Draw(t, "values")
		want := 9
		for 2*quorum.Count(values, func(v *int) bool { return *v >= want }) <= len(values) {
			want--
		}
		if got := quorum.Reached(slices.Clone(values)); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

// G3
func TestFailureMatchesWhatRulesOutAMajority(t *testing.T) {
	timeout := fmt.Errorf("dial: %w", context.DeadlineExceeded)
	config := fmt.Errorf("%w: WRONGPASS", quorum.ErrConfig)
	damaged := fmt.Errorf("%w: the marker", quorum.ErrDamaged)
	for _, c := range []struct {
		causes, matches []error
		permanent       bool
	}{
		{[]error{timeout, timeout, nil}, []error{quorum.ErrNoQuorum}, false},
		{[]error{config, timeout, nil}, []error{quorum.ErrNoQuorum}, false},
		{[]error{config, damaged, nil}, []error{quorum.ErrNoQuorum}, false},
		{[]error{config, config, timeout}, []error{quorum.ErrConfig}, true},
		{[]error{damaged, damaged, nil}, []error{quorum.ErrNoQuorum, quorum.ErrDamaged}, true},
	} {
		err := &quorum.Failure{Names: []string{"a", "b", "c"}, Causes: c.causes}
		for _, target := range []error{quorum.ErrNoQuorum, quorum.ErrConfig, quorum.ErrDamaged, quorum.ErrClosed, context.DeadlineExceeded} {
			if got := errors.Is(err, target); got != slices.Contains(c.matches, target) {
				t.Errorf("%q matches %q: %v", err, target, got)
			}
		}
		if got := quorum.Permanent(err); got != c.permanent {
			t.Errorf("%q is permanent: %v", err, got)
		}
	}
}

// G3
func TestFailureNamesEachCause(t *testing.T) {
	err := &quorum.Failure{Names: []string{"a", "b", "c"}, Causes: []error{errors.New("refused"), nil, errors.New("silent")}}
	if want := "no quorum, which takes 2 of 3 nodes (a: refused; c: silent)"; err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}
