// Package errs holds the errors that all layers share, and the limits on arguments.
package errs

import (
	"errors"
	"fmt"
)

// Package node documents the first three for users.
var (
	ErrNoQuorum = errors.New("no quorum")
	ErrClosed   = errors.New("closed")
	ErrConfig   = errors.New("bad configuration")
	// ErrDamaged marks a stored value that this library did not write.
	ErrDamaged = errors.New("damaged data")
)

// Permanent reports whether trying again cannot help against err.
func Permanent(err error) bool {
	if err == nil {
		return false
	}
	return errors.Is(err, ErrConfig) || errors.Is(err, ErrDamaged)
}

// MaxName is the length, in bytes, of the longest name or id.
const MaxName = 1024

// CheckValue returns an error if text is too long to be published on a lease.
func CheckValue(text string) error {
	if len(text) > 16<<10 {
		return fmt.Errorf("%w: the value has %d bytes; give it at most 16 KiB", ErrConfig, len(text))
	}
	return nil
}

// CheckName returns an error if text cannot serve as a name or id.
func CheckName(field, text string) error {
	if text == "" || len(text) > MaxName {
		return fmt.Errorf("%w: the %s has %d bytes; give it 1 to 1,024", ErrConfig, field, len(text))
	}
	return nil
}
