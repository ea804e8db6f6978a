package properties

import (
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/proptest"
)

// longHoldProperty checks exclusion (L1) for a holder that lives on heartbeats, as a leader does.
// The pivot forgets its grant while the other nodes keep its lease alive. Then it is cut from
// the rest, where rivals wait: it must have a new grant from the pivot, or lose the lease.
func longHoldProperty(r *proptest.Run) {
	t := r.Rapid
	parties := newParties(r)
	checkers := newLockCheckers(r, 2)
	h := longHold{run: r, split: drawSplit(t, len(r.Cluster.Addrs()))}
	h.holder = parties[holderClient].caller("holder").at(checkers[0])
	start := func(client int, name string, checker *lockChecker, v visit) {
		r.Go(func() { parties[client].caller(name).at(checker).visit(v) })
		sleep(r.Context(), 20*time.Millisecond) // enough to enter
	}

	if oneIn(t, 2) { // the session is older than the entry, and so is in the snapshot without it
		start(holderClient, "keeper", checkers[1], fencedWrite(6*lease))
	}
	snapshot(r, h.pivot)
	start(holderClient, "holder", checkers[0], fencedWrite(6*lease))
	for client := 1; client < len(parties); client++ {
		onLinks(r, client, h.others, "cut", (*proptest.Link).Cut)
		if oneIn(t, 2) {
			onLinks(r, client, []int{h.pivot}, "drop pushes", (*proptest.Link).DropPushes)
		}
	}
	start(1, "early rival", checkers[0], fencedWrite(lease))
	sleep(r.Context(), drawPause(t, lease))

	oneOf(t, h.wipePivot, h.wipePivot, h.outlastSession)(t)
	start(2, "late rival", checkers[0], fencedWrite(lease))
	sleep(r.Context(), 2*lease)
	r.Cluster.Heal()
	r.Wait()
}

// A longHold is one run of that property.
type longHold struct {
	run    *proptest.Run
	holder visitor
	split
}

// wipePivot leaves the holder with the pivot once that is out of quarantine, or about to be.
func (h longHold) wipePivot(t *rapid.T) {
	wipe(h.run, drawWipe(t), h.pivot)
	if oneIn(t, 2) { // no heartbeat fails, as another call finds the new marker first
		h.holder.inspect(lease / 8)
	}
	sleep(h.run.Context(), lease+drawPause(t, lease))
	onLinks(h.run, holderClient, h.rest, "cut", (*proptest.Link).Cut)
}

// outlastSession keeps the holder from the pivot until a rival has its grant there. The holder
// returns while it is losing the rest.
func (h longHold) outlastSession(t *rapid.T) {
	pivot := []int{h.pivot}
	onLinks(h.run, holderClient, pivot, "interrupt", oneOf(t, (*proptest.Link).Cut, (*proptest.Link).Stall))
	sleep(h.run.Context(), lease)
	onLinks(h.run, holderClient, h.rest, "cut", (*proptest.Link).Cut)
	sleep(h.run.Context(), drawPause(t, lease/2))
	if oneIn(t, 2) { // the rival that has the grant is slow to yield it
		for client := 1; client < len(h.run.Clients); client++ {
			onLinks(h.run, client, pivot, "stall", (*proptest.Link).Stall)
		}
	}
	onLinks(h.run, holderClient, pivot, "heal", (*proptest.Link).Heal)
}
