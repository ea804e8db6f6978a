package rwlock_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// A node hands off only a few dozen locks in a call, so these take far longer than a second.
//
// Checks: session/close-wakes-waiters
func TestG4CloseWakesEveryWaiterHoweverLongThatTakes(t *testing.T) {
	t.Parallel()
	site.Run(t, site.Options{Lease: longLease}, func(t *testing.T, s *site.Site) {
		holder, rival := join(s), join(s)
		var waiters []*waiter
		for i := range 90 {
			name := strconv.Itoa(i)
			take(t, rwlock.New(holder.Group, name).Lock)
			waiters = append(waiters, begin(t, rwlock.New(rival.Group, name).Lock))
		}
		time.Sleep(manyRoundTrips)

		holder.OnEveryLink(func(l *proptest.Link) { l.Delay(300*time.Millisecond, 300*time.Millisecond) })
		site.Must(t, holder.Group.Close())
		for _, w := range waiters {
			w.entered()
		}
	})
}
