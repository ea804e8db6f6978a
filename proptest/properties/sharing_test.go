package properties

import (
	"fmt"
	"sync"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

// queuesKey is the sorted set of the contended locks.
const queuesKey = "{quorate}:queues"

// sharingProperty checks what lockProperty does, where grants are shared most: each group has
// several workers on one lock, which mostly agree on the mode and the ttl. Every group also
// holds a lock of its own throughout, so that its sessions outlast its other entries.
// The nodes may have their index evicted.
func sharingProperty(r *proptest.Run) {
	parties := startParties(r)
	checkers := newLockCheckers(r, 1+len(parties))
	span := oneOf(r.Rapid, lease/16, lease/2)
	for i, p := range parties {
		r.Go(func() { p.caller("keeper").at(checkers[1+i]).visit(fencedWrite(4 * lease)) })
		usual := drawVisit(r.Rapid, span)
		for worker := range 1 + below(r.Rapid, 3) {
			visits := drawList(r.Rapid, 5, func(t *rapid.T) visit { return drawVisitLike(t, usual, span) })
			r.Go(func() {
				for _, v := range visits {
					sleep(r.Context(), v.after)
					p.caller(fmt.Sprint("worker ", i, ".", worker)).at(checkers[0]).visit(v)
				}
			})
		}
	}
	if oneIn(r.Rapid, 3) {
		evictIndex(r, drawPause(r.Rapid, 2*span), below(r.Rapid, len(r.Cluster.Addrs())))
	}
	finishVisits(r, parties, checkers)
	awaitCleanNodes(r, parties[0])
}

func drawVisitLike(t *rapid.T, usual visit, span time.Duration) visit {
	v := drawVisit(t, span)
	if !oneIn(t, 5) {
		v.write = usual.write
		v.shortLease = usual.shortLease
		v.linger = usual.linger
		v.after /= 8
	}
	return v
}

func evictIndex(r *proptest.Run, after time.Duration, node int) {
	r.Go(func() {
		sleep(r.Context(), after)
		err := r.Cluster.Admin(node).Del(r.Context(), queuesKey).Err()
		r.Logf("node %d has its index evicted: %v", node, err)
	})
}

// orderProperty checks L4 among groups that share and linger: nobody enters before a rival
// who has asked well before. If a group's pushes are lost, that takes a heartbeat more.
func orderProperty(r *proptest.Run) {
	o := &orderChecker{run: r, slack: 80 * hop, waiting: map[*askedCall]bool{}}
	if oneIn(r.Rapid, 3) {
		o.slack += lease / 3
		deaf := below(r.Rapid, len(r.Groups))
		for node := range r.Cluster.Addrs() {
			r.Clients[deaf].Link(node).DropPushes()
		}
	}
	for client, group := range r.Groups {
		lock := rwlock.New(group, "lock", rwlock.WithLinger(oneOf(r.Rapid, 0, 0, lease)))
		mostlyWrites := oneIn(r.Rapid, 2)
		for worker := range 1 + below(r.Rapid, 3) {
			name := fmt.Sprint("worker ", client, ".", worker)
			writes := mostlyWrites != oneIn(r.Rapid, 5)
			start := drawPause(r.Rapid, lease/2)
			hold := 8*hop + drawPause(r.Rapid, lease/4)
			visits := 1 + below(r.Rapid, 8)
			r.Go(func() {
				sleep(r.Context(), start)
				for range visits {
					o.visit(lock, &askedCall{name: name, writes: writes, at: time.Now()}, hold)
				}
			})
		}
	}
	r.Wait()
}

type orderChecker struct {
	run   *proptest.Run
	slack time.Duration

	mu      sync.Mutex
	waiting map[*askedCall]bool
}

type askedCall struct {
	name   string
	writes bool
	at     time.Time
}

func (o *orderChecker) visit(lock *rwlock.RWLock, call *askedCall, hold time.Duration) {
	acquire := lock.RLock
	if call.writes {
		acquire = lock.Lock
	}
	o.mu.Lock()
	o.waiting[call] = true
	o.mu.Unlock()
	lease, err := acquire(o.run.Context())
	stopIfFailed(o.run)
	if err != nil {
		o.run.Fatalf("%s: %v", call.name, err)
	}
	o.enter(call)
	sleep(o.run.Context(), hold)
	if err := lease.Unlock(o.run.Context()); err != nil {
		o.run.Errorf("%s: %v", call.name, err)
	}
}

func (o *orderChecker) enter(call *askedCall) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.run.Logf("%s enters (write: %t), after %v", call.name, call.writes, time.Since(call.at))
	delete(o.waiting, call)
	for rival := range o.waiting {
		lead := call.at.Sub(rival.at)
		if (call.writes || rival.writes) && lead > o.slack {
			o.run.Errorf("L4: %s has entered before %s, who had asked %v earlier", call.name, rival.name, lead)
		}
	}
}
