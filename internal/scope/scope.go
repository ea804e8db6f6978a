// Package scope keeps the names of recipes apart from each other and from the user's.
// Below the packages rwlock and latch, a name and its scope are one stored name.
package scope

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/quorate/quorate/internal/errs"
)

const (
	// prefix starts the stored name of whatever has a scope. Its first byte is not
	// UTF-8, so names that are text are stored as they are, and sort first.
	prefix    = "\xffscope:"
	separator = ":"
	maxScope  = 64
)

// Check returns an error if text cannot serve as a scope.
func Check(text string) error {
	if len(text) > maxScope {
		return fmt.Errorf("%w: the scope has %d bytes; give it at most %d", errs.ErrConfig, len(text), maxScope)
	}
	if strings.Contains(text, separator) {
		return fmt.Errorf("%w: the scope %q has a colon; leave that out", errs.ErrConfig, text)
	}
	return nil
}

// Join returns the stored name of a name in a scope. No two pairs have the same.
func Join(scope, name string) (stored string) {
	if scope == "" && !strings.HasPrefix(name, prefix) {
		return name
	}
	return prefix + scope + separator + name
}

// Split undoes Join.
func Split(stored string) (scope, name string) {
	rest, hasPrefix := strings.CutPrefix(stored, prefix)
	scope, name, hasSeparator := strings.Cut(rest, separator)
	if !hasPrefix || !hasSeparator {
		return "", stored
	}
	return scope, name
}

// Describe names a lock or latch in an error: `lock "a"`, or with a scope `election "a"`.
// A part of something, such as the permit in the scope semaphore/7, goes by the name of the whole.
func Describe(kind, stored string) string {
	scope, name := Split(stored)
	whole, _, _ := strings.Cut(scope, "/")
	return fmt.Sprintf("%s %q", cmp.Or(whole, kind), name)
}
