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

// The lengths, in bytes, of the longest name or id, and of the longest value, result or reason.
const (
	MaxName = 1024
	MaxText = 16 << 10
)

// CheckText returns an error if text is too long for a value, result or reason.
func CheckText[T string | []byte](field string, text T) error {
	if len(text) > MaxText {
		return fmt.Errorf("%w: the %s has %d bytes; give it at most 16,384", ErrConfig, field, len(text))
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
