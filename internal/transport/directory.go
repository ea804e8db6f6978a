package transport

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// hedgeAfter is how long a silent server is the only one that is asked where a primary is.
const hedgeAfter = 100 * time.Millisecond

// A directory is the servers that know where a primary is: those of a Cluster, or Sentinels.
type directory struct {
	connector
	seeds      []string
	discovered atomic.Pointer[[]string] // from the last answer
}

// shuffled returns all addresses in a new order, so that no outdated server has the last word.
func (d *directory) shuffled() []string {
	addrs := slices.Clone(d.seeds)
	discovered := d.discovered.Load()
	if discovered != nil {
		addrs = append(addrs, *discovered...)
	}
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	return addrs
}

// A question is what any server of a directory can answer.
type question[T any] func(context.Context, *server) (T, error)

// askInTurn returns the first answer. It goes on to the next address when a server fails or is slow.
func (q question[T]) askInTurn(lifetime context.Context, c connector, addrs []string) (none T, failure error) {
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(lifetime, quorum.Timeout)
	defer cancel()

	results := make(chan result[T], len(addrs))
	unasked := addrs
	for failed := 0; failed < len(addrs); {
		if len(unasked) > 0 {
			addr := unasked[0]
			unasked = unasked[1:]
			asking.Go(func() { results <- q.ask(ctx, c, addr) })
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.value, nil
			}
			failed++
			failure = moreTelling(failure, r.err)
		case <-time.After(hedgeAfter):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			silence := timeoutError{name: addrs[0], timeout: quorum.Timeout}
			if c.awaitsHandshake.Load() {
				silence.name = "the TLS handshake with " + addrs[0]
			}
			return none, moreTelling(silence, failure)
		}
	}
	return none, failure
}

func (q question[T]) ask(ctx context.Context, c connector, addr string) result[T] {
	s := c.connect(ctx, addr)
	defer s.close()
	value, err := q(ctx, s)
	if err != nil {
		err = fmt.Errorf("asking %s for the primary: %w", addr, err)
	}
	return result[T]{value: value, err: err}
}

// moreTelling returns the earlier error, unless the later one says what to change. Either may be nil.
func moreTelling(earlier, later error) error {
	hasRemedy := later != nil && errs.Permanent(script.Explain(later))
	if earlier == nil || hasRemedy {
		return later
	}
	return earlier
}
