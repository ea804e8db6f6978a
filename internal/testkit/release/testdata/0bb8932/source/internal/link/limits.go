package link

import (
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
)

// Patience is how long a node may take to answer before it is taken to be away.
const Patience = 1500 * time.Millisecond

// MinLease is the shortest lease that can be kept, given a scheduler's whims.
const MinLease = 100 * time.Millisecond

// MaxName is the length, in bytes, of the longest name or id.
const MaxName = 1024

// CheckName returns an error if text cannot serve as a name or id.
func CheckName(field, text string) error {
	if text == "" || len(text) > MaxName {
		return fmt.Errorf("%w: the %s has %d bytes; give it 1 to 1,024", quorum.ErrConfig, field, len(text))
	}
	return nil
}
