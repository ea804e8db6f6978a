package properties

import (
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

// bareMajorityProperty checks exclusion (L1), tokens (L6), Revoke and Inspect where they
// have least room. Client 0 gets the lock from a bare majority. Then that majority
// or the holder suffers faults, such as a wipe of the pivot, while rivals reach the
// pivot and the nodes outside the majority.
func bareMajorityProperty(r *proptest.Run) {
	parties := newParties(r)
	checker := newLockCheckers(r, 1)[0]
	a := &bareMajority{run: r, parties: parties, checker: checker, lease: r.Groups[0].Lease(), wiped: map[int]bool{}}
	for range 1 + below(r.Rapid, 2) {
		a.split = drawSplit(r.Rapid, len(r.Cluster.Addrs()))
		a.play()
		limit := time.AfterFunc(4*a.lease, r.Cluster.Heal) // for a newcomer that cannot connect
		r.Wait()
		limit.Stop()
		r.Cluster.Heal()
		sleep(r.Context(), drawPause(r.Rapid, 2*a.lease))
	}
}

const holderClient = 0

// A bareMajority is one run of that property.
type bareMajority struct {
	run     *proptest.Run
	parties []*party
	checker *lockChecker
	lease   time.Duration
	wiped   map[int]bool // the nodes that have ever lost data
	split
}

// A rival is a client that wants the holder's lock.
type rival struct {
	client   int
	confined bool // to the pivot and the rest
	early    bool // it asks before the holder, but the majority hears of that later
	newcomer bool // it has never seen the nodes before
	slowed   bool // its requests are, once it has asked
	visit    visit
}

func (a *bareMajority) play() {
	r := a.run
	t := a.run.Rapid
	snapshot(r, a.all()...)
	held := a.drawVisit(t)
	rivals := []rival{a.drawRival(t, 1), a.drawRival(t, 2)}
	opening := func() {}
	lateRequests := below(t, 2)
	switch below(t, 12) { // sequences that injectFaults would seldom draw
	case 5: // a WAIT, which follows a JOIN that has failed, arrives when the holder has entered
		held = fencedWrite(a.lease / 2)
		rivals[0] = rival{client: 1, confined: true, early: true, visit: fencedWrite(a.lease)}
		lateRequests = 2
	case 6, 7: // the push of a hand-over overtakes the first rival's second request
		held = fencedWrite(a.lease / 2)
		rivals[0] = rival{client: 1, slowed: true, visit: fencedWrite(a.lease)}
	case 8: // the wiped pivot hands over from one rival to the other
		rivals = []rival{{client: 1, visit: visit{write: true, timeout: a.lease / 16}}, {client: 2, visit: rivals[1].visit}}
		opening = func() { a.wipePivot(t) }
	case 9, 10, 11:
		opening = func() { a.wipeUnobserved(t, rivals) }
	}
	for _, rival := range rivals {
		if rival.confined {
			onLinks(r, rival.client, a.others, "cut", (*proptest.Link).Cut)
		}
		if rival.early {
			onLinks(r, rival.client, a.reachedBy(rival), "stall", (*proptest.Link).Stall)
			a.send(rival)
		}
	}
	sleep(r.Context(), 8*hop)

	onLinks(r, holderClient, a.rest, "cut", (*proptest.Link).Cut)
	enter := func() { r.Go(func() { a.parties[holderClient].caller("holder").at(a.checker).visit(held) }) }
	a.holdRequests(lateRequests, enter)
	sleep(r.Context(), 20*time.Millisecond) // enough to enter, also at a later try

	opening()
	a.injectFaults(t, 3)
	for _, rival := range rivals {
		if rival.early {
			onLinks(r, rival.client, a.reachedBy(rival), "heal", (*proptest.Link).Heal)
		} else {
			a.send(rival)
		}
		sleep(r.Context(), 8*hop)
		if rival.slowed {
			onLinks(r, rival.client, a.all(), "delay requests", func(l *proptest.Link) { l.Delay(a.lease, 0) })
		}
	}
	a.injectFaults(t, 3)
	if lateRequests > 1 {
		a.deliverHeldRequest(t)
	}
}

// holdRequests keeps from the pivot so many of the holder's requests, in a row, that follow start.
func (a *bareMajority) holdRequests(count int, start func()) {
	start = sync.OnceFunc(start)
	defer start()
	for range count {
		a.run.Logf("hold a request: client %d to node %d", holderClient, a.pivot)
		isHeld := a.run.Clients[holderClient].Link(a.pivot).HoldNextRequest()
		start()
		select {
		case <-isHeld:
		case <-time.After(80 * hop):
			return
		}
	}
}

// reachedBy returns the nodes of the holder's majority that a rival is not cut from.
func (a *bareMajority) reachedBy(rival rival) []int {
	if rival.confined {
		return []int{a.pivot}
	}
	return a.majority()
}

func (a *bareMajority) drawRival(t *rapid.T, client int) rival {
	r := rival{client: client, confined: oneIn(t, 2), early: oneIn(t, 3), visit: a.drawVisit(t)}
	r.newcomer = !r.early && oneIn(t, 3)
	if oneIn(t, 4) {
		r.visit.timeout = drawPause(t, a.lease/4)
	}
	return r
}

func (a *bareMajority) drawVisit(t *rapid.T) visit {
	v := visit{write: !oneIn(t, 4), timeout: 3 * a.lease, unlockTimeout: never}
	hold := a.lease / 16 * time.Duration(oneOf(t, 0, 1, 8, 12, 24, 24))
	v.moves = []move{{kind: takeToken, timeout: never, pause: hold}}
	if !v.write || oneIn(t, 4) {
		v.moves = []move{{kind: stay, pause: drawPause(t, a.lease/2)}, {kind: changeMode, timeout: never}, v.moves[0]}
	}
	if oneIn(t, 4) {
		v.linger = a.lease
	}
	return v
}

func (a *bareMajority) send(rival rival) {
	a.run.Go(func() {
		p := a.parties[rival.client]
		if rival.newcomer {
			p.reconnect()
		}
		p.caller("rival").at(a.checker).visit(rival.visit)
	})
}

// wipeUnobserved wipes nodes while nobody who knew them is there to notice.
func (a *bareMajority) wipeUnobserved(t *rapid.T, rivals []rival) {
	onLinks(a.run, holderClient, a.all(), "cut", (*proptest.Link).Cut)
	onLinks(a.run, rivals[1].client, a.all(), "cut", (*proptest.Link).Cut)
	onLinks(a.run, rivals[0].client, a.all(), "cut", (*proptest.Link).Cut)
	a.wipe(t, oneOf(t, a.all(), a.all(), a.majority(), []int{a.pivot}, []int{a.pivot})...)
	a.parties[rivals[0].client].crash()
	onLinks(a.run, rivals[0].client, a.all(), "heal", (*proptest.Link).Heal)
	rivals[0].early = false
	rivals[1].newcomer = false // it could not connect
}

// injectFaults injects up to most faults, with a pause after each.
func (a *bareMajority) injectFaults(t *rapid.T, most int) {
	for range below(t, most+1) {
		oneOf(t, a.wipePivot, a.wipePivot, a.wipeMore, a.isolateHolder, a.isolateHolder, a.moveHolder,
			a.deliverHeldRequest, a.revoke, a.revokeHalfWay, a.inspect)(t)
		sleep(a.run.Context(), drawPause(t, a.lease/8))
	}
}

func (a *bareMajority) wipePivot(t *rapid.T) {
	if oneIn(t, 2) { // or the holder is soon back in the pivot's queue
		onLinks(a.run, holderClient, []int{a.pivot}, "cut", (*proptest.Link).Cut)
	}
	a.wipe(t, a.pivot)
}

func (a *bareMajority) wipeMore(t *rapid.T) {
	nodes := oneOf(t, a.all(), a.majority())
	if oneIn(t, 2) {
		onLinks(a.run, holderClient, nodes, "cut", (*proptest.Link).Cut)
	}
	a.wipe(t, nodes...)
}

// wipe may be followed by a needless Init, which must do nothing while some node
// shows that the namespace has been in service.
func (a *bareMajority) wipe(t *rapid.T, nodes ...int) {
	wipe(a.run, drawWipe(t), nodes...)
	for _, wiped := range nodes {
		a.wiped[wiped] = true
	}
	if oneIn(t, 2) && len(a.wiped) < len(a.all()) {
		cfg := a.run.Cluster.NewClient().Config()
		cfg.Lease = a.lease
		a.run.Logf("Init: %v", node.Init(a.run.Context(), cfg))
	}
}

// isolateHolder may first let a renewal through whose reply is slow.
func (a *bareMajority) isolateHolder(t *rapid.T) {
	if oneIn(t, 3) {
		slow := min(a.lease/4, time.Second)
		onLinks(a.run, holderClient, a.all(), "delay replies", func(l *proptest.Link) { l.Delay(0, slow) })
		sleep(a.run.Context(), a.lease/3+slow)
	}
	onLinks(a.run, holderClient, oneOf(t, a.all(), []int{a.pivot}), "cut", (*proptest.Link).Cut)
}

// moveHolder moves it to a majority without the pivot, perhaps past a revocation.
func (a *bareMajority) moveHolder(t *rapid.T) {
	onLinks(a.run, holderClient, []int{a.pivot}, "cut", (*proptest.Link).Cut)
	if oneIn(t, 2) {
		a.revoke(t)
	}
	onLinks(a.run, holderClient, a.rest, "heal", (*proptest.Link).Heal)
}

func (a *bareMajority) deliverHeldRequest(*rapid.T) {
	onLinks(a.run, holderClient, []int{a.pivot}, "heal", (*proptest.Link).Heal)
}

func (a *bareMajority) revoke(t *rapid.T)  { a.drawOperator(t).revoke(a.lease / 8) }
func (a *bareMajority) inspect(t *rapid.T) { a.drawOperator(t).inspect(a.lease / 8) }

// revokeHalfWay cuts the operator off in mid-call, perhaps between its read and its write.
func (a *bareMajority) revokeHalfWay(t *rapid.T) {
	const client = 2
	after := hop * time.Duration(1+below(t, 8))
	a.run.Go(func() {
		sleep(a.run.Context(), after)
		onLinks(a.run, client, a.all(), "cut", (*proptest.Link).Cut)
	})
	a.operator(client).revoke(a.lease / 8)
	sleep(a.run.Context(), after)
	onLinks(a.run, client, a.all(), "heal", (*proptest.Link).Heal)
}

func (a *bareMajority) drawOperator(t *rapid.T) visitor { return a.operator(oneOf(t, 2, 1)) }

func (a *bareMajority) operator(client int) visitor {
	// Not party.caller, which would wait for a newcomer to connect.
	return caller{session: a.parties[client].session(), run: a.run, name: "an operator"}.at(a.checker)
}
