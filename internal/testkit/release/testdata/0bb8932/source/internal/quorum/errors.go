package quorum

import (
	"errors"
	"fmt"
	"strings"
)

// Package node documents the first three for users.
var (
	ErrNoQuorum = errors.New("no quorum")
	ErrClosed   = errors.New("closed")
	ErrConfig   = errors.New("bad configuration")
	// ErrDamaged marks a stored value that this library did not write.
	ErrDamaged = errors.New("damaged or foreign data")
)

// Permanent reports whether trying again cannot help against err.
func Permanent(err error) bool {
	return err != nil && (errors.Is(err, ErrConfig) || errors.Is(err, ErrDamaged))
}

// A Failure says why too few nodes could be counted.
type Failure struct {
	Names  []string
	Causes []error // one per node; nil where the node is not at fault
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
	return fmt.Sprintf("%v, which takes %d of %d nodes (%s)", ErrNoQuorum, Majority(n), n, strings.Join(causes, "; "))
}

// Is matches ErrConfig or ErrDamaged if such causes alone rule out a majority,
// and ErrNoQuorum unless the configuration is to blame. It does not unwrap to
// the causes: a node's socket timeout is not the caller's DeadlineExceeded.
func (f *Failure) Is(target error) bool {
	switch target {
	case ErrConfig, ErrDamaged:
		return Lost(len(f.Causes), Count(f.Causes, func(cause *error) bool { return errors.Is(*cause, target) }))
	case ErrNoQuorum:
		return !f.Is(ErrConfig)
	}
	return false
}
