package latch_test

import (
	"context"
	"regexp"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
)

// readAttempts is enough for two stalls in a row, each of which may fail two reads.
const readAttempts = 5

// silence matches the causes that an error gives for a node that has not answered in time.
var silence = regexp.MustCompile(`no reply for|timeout`)

// despiteStall makes a read, which does not wait for a lost quorum. On real servers it asks again after
// a silence, which on a busy machine may be a process that was not scheduled. Any other error stands.
func despiteStall[T any](s *fixture, read func(context.Context) (T, error)) (value T, err error) {
	for range readAttempts {
		value, err = read(s.ctx)
		wasSilent := err != nil && silence.MatchString(err.Error())
		if !wasSilent || !s.Options.Real {
			break
		}
		s.T.Logf("reading again after: %v", err)
		time.Sleep(site.ShortWait)
	}
	return value, err
}
