package quorum

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/internal/errs"
)

// A Failure says why too few nodes could be counted.
type Failure struct {
	Names  []string
	Causes []error // one per node; nil where the node is not to blame
}

// Failure returns the error for a quorum that fails by the given cause for each node.
func (g *Group) Failure(causes []error) error {
	names := make([]string, len(g.Nodes))
	for i, n := range g.Nodes {
		names[i] = n.String()
	}
	return &Failure{Names: names, Causes: causes}
}

// FailureOfMajority returns the Failure if so many nodes have a cause that the rest are no majority.
func (g *Group) FailureOfMajority(causes []error) error {
	failed := Count(causes, func(cause *error) bool { return *cause != nil })
	if MajorityImpossible(len(causes), failed) {
		return g.Failure(causes)
	}
	return nil
}

// Error names each node's cause.
func (f *Failure) Error() string {
	var causes []string
	for i, cause := range f.Causes {
		if cause != nil {
			causes = append(causes, f.Names[i]+": "+cause.Error())
		}
	}
	n := len(f.Causes)
	return fmt.Sprintf("%v, which takes %d of %d nodes (%s)", errs.ErrNoQuorum, Majority(n), n, strings.Join(causes, "; "))
}

// Is matches ErrConfig or ErrDamaged if such causes alone rule out a majority,
// and ErrNoQuorum unless the configuration is to blame. It does not unwrap to
// the causes: a node's socket timeout is not the caller's DeadlineExceeded.
func (f *Failure) Is(target error) bool {
	switch target {
	case errs.ErrConfig, errs.ErrDamaged:
		matching := Count(f.Causes, func(cause *error) bool { return errors.Is(*cause, target) })
		return MajorityImpossible(len(f.Causes), matching)
	case errs.ErrNoQuorum:
		return !f.Is(errs.ErrConfig)
	}
	return false
}
