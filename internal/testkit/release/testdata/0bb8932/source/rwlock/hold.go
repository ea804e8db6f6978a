package rwlock

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// A hold is where a claim meets its callers: one lease, or several if nested.
// Its state is shared rather than owned by the coordinator, because Err must be
// right at once after a pause, before the coordinator has run again.
type hold struct {
	coordinator *coordinator
	reply       chan error // to the acquisition, and later to the Unlock
	first       Lease

	// Only the coordinator touches these, apart from the claim's name.
	claim   claim
	changes []*modeChange

	mu         sync.Mutex
	leases     []*Lease   // those not yet unlocked
	lone       [1]*Lease  // backs leases, which saves an allocation unless they nest
	since      clock.Time // when its caller got it
	end, limit clock.Time
	loss       error
	tenure     uint64 // rises when it stops writing
	token      uint64 // of this tenure, once asked for
}

// answer wakes the caller. If there is still an unread answer, the caller has left.
func (h *hold) answer(err error) {
	select {
	case h.reply <- err:
	default:
	}
}

func (h *hold) enter(end, limit clock.Time) {
	h.mu.Lock()
	h.end, h.limit = end, limit
	h.mu.Unlock()
	h.answer(nil)
}

// extend moves the end, unless somebody may already have seen it pass.
func (h *hold) extend(end clock.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.loss == nil {
		h.end = end
	}
	return h.loss == nil
}

func (h *hold) lose(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.loseLocked(cause)
}

func (h *hold) loseLocked(cause error) {
	if h.loss != nil || len(h.leases) == 0 {
		return
	}
	h.loss = wrap(h.claim.name, cause)
	for _, l := range h.leases {
		l.endLocked(h.loss)
	}
	h.observeEnd()
}

// checkLocked ends the leases if their time has passed.
func (h *hold) checkLocked() {
	if h.loss == nil && len(h.leases) > 0 && h.coordinator.group.Clock.Now() >= h.end {
		h.loseLocked(lapse(h.end, h.limit))
	}
}

func (h *hold) observeWait(write bool, began clock.Time, err error) {
	g := h.coordinator.group
	now := g.Clock.Now()
	if g.Observer.LockWaited != nil {
		g.Observer.LockWaited(h.claim.name, write, now.Sub(began), err)
	}
	if err == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.since = now
	}
}

func (h *hold) observeEnd() {
	if g := h.coordinator.group; g.Observer.LeaseEnded != nil && h.since != 0 {
		g.Observer.LeaseEnded(h.claim.name, h.first.writes, g.Clock.Now().Sub(h.since), h.loss)
	}
}

func (h *hold) writesLocked() bool {
	return slices.ContainsFunc(h.leases, func(l *Lease) bool { return l.writes })
}

// stopWriting reports whether no lease writes or wants to, and if so ends the tenure.
func (h *hold) stopWriting() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.writesLocked() || slices.ContainsFunc(h.changes, func(m *modeChange) bool { return m.upgrade }) {
		return false
	}
	h.tenure, h.token = h.tenure+1, 0
	return true
}

// finishChange answers the calls that wait for a change of mode. Only here, on
// the coordinator, does a lease become a writer, so no downgrade can come between.
func (h *hold) finishChange(err error) {
	if len(h.changes) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checkLocked()
	for _, m := range h.changes {
		switch {
		case m.lease.err != nil || !m.upgrade:
			m.reply <- m.lease.err
		case err == nil && h.claim.mode == store.Write:
			m.lease.writes = true
			m.reply <- nil
		default:
			m.reply <- wrap(h.claim.name, cmp.Or(err, ErrBusy))
		}
	}
	h.changes = nil
}

// acquire asks for the lock and waits for the verdict.
func (h *hold) acquire(ctx context.Context, write bool) (err error) {
	c := h.coordinator
	began := c.group.Clock.Now()
	if observer := &c.group.Observer; observer.LockWaited != nil || observer.LeaseEnded != nil {
		defer func() { h.observeWait(write, began, err) }()
	}
	if !c.send((*acquisition)(h)) {
		return quorum.ErrClosed
	}
	select {
	case err := <-h.reply:
		return err
	case <-ctx.Done():
		c.send((*abandonment)(h)) // which also hands back a grant that has just come
		return c.group.Blame(ctx, link.Locks, began)
	}
}
