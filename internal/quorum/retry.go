package quorum

import (
	"context"
	"errors"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
)

// Retry waits out a lost quorum: it repeats attempt while that may help, and returns its last error.
func Retry(ctx context.Context, attempt func() error) error {
	pauses := clock.NewBackOff(5*time.Millisecond, 100*time.Millisecond)
	for {
		err := attempt()
		if isFinal(err) || ctx.Err() != nil {
			return err
		}
		_ = clock.Sleep(ctx, pauses.NextBackOff()) // if it is cut short, so is the next attempt
	}
}

func isFinal(err error) bool {
	return err == nil || errs.Permanent(err) || errors.Is(err, errs.ErrClosed)
}
