package rwlock

import (
	"container/list"
	"time"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// maxPosted is how many entries of one lock a group keeps on the nodes. Each
// change of a queue costs a node time in proportion to its length.
const maxPosted = 16384

// A table is all the claims of one group, and the decisions about them. Events
// and times go in; batches for the nodes and news for the callers come out.
type table struct {
	group   store.GroupID
	overdue time.Duration              // how long a node may take before it is taken to be away
	failure func(causes []error) error // names the nodes in an error

	peers     []peer
	reachable bool // a majority of them is not in trouble
	locks     map[string]*lock
	claims    map[store.Serial]*claim // those that the nodes may know
	timers    clock.Timers[*claim]    // the same claims
	serial    store.Serial
	ticket    clock.NodeTime
	batches   uint64
	drops     []parcel // scratch space of load
	news      []news
}

// A lock is this group's part in one name. Its waiters up to the oldest writer
// are posted to the nodes; the others wait here, as they could not enter anyway.
type lock struct {
	field  string
	queue  list.List // of *claim
	posted int       // claims that have left the queue and are not gone
	writer bool      // one of those is a writer that still waits, and no try

	batch uint64 // the last batch that had an order for it,
	rank  int    // and its place there
}

// News is what a claim's owner must be told.
type news struct {
	claim *claim
	kind  newsKind
	end   clock.Time // of the lease, as it stood then
	err   error
}

type newsKind uint8

const (
	entered  newsKind = iota // it holds the lock, until end
	refused                  // it never will, because of err
	extended                 // end has moved
	lost                     // the lease has ended, because of err
	changed                  // the upgrade or downgrade is over, with err
	released                 // a majority has dropped it, unless err
)

func newTable(group store.GroupID, nodes int, lease time.Duration, failure func([]error) error) *table {
	t := &table{
		group: group, overdue: min(lease/2, link.Patience), failure: failure, reachable: true,
		peers: make([]peer, nodes), locks: map[string]*lock{}, claims: map[store.Serial]*claim{},
	}
	for i := range t.peers {
		t.peers[i].retiredAt = clock.Never
	}
	return t
}

func (t *table) tell(c *claim, kind newsKind, err error) {
	t.news = append(t.news, news{c, kind, c.end, err})
}

// ask starts a claim. Its ticket comes from the nodes' clocks, or a client with
// a slow clock would always jump the queue.
func (t *table) ask(c *claim, ticket clock.NodeTime, now clock.Time) {
	if t.ticket.Sub(ticket) > link.Patience {
		t.ticket = 0 // it was a bad estimate, and must not hold back all later ones
	}
	t.serial, t.ticket = t.serial.Next(), max(ticket, t.ticket+1)
	c.serial, c.key, c.began = t.serial, store.NewKey(t.ticket, t.group, t.serial), now
	if c.lock = t.locks[c.name]; c.lock == nil {
		c.lock = &lock{field: store.Locks.Field(c.name)}
		t.locks[c.name] = c.lock
	}
	switch {
	case c.try && c.lock.posted >= maxPosted:
		c.phase = gone
		t.tell(c, refused, ErrBusy)
	case c.try || c.lock.queue.Len() == 0 && c.lock.admits():
		t.post(c, now)
	default:
		c.place = c.lock.queue.PushBack(c)
	}
}

func (l *lock) admits() bool { return l.posted < maxPosted && !l.writer }

func (t *table) post(c *claim, now clock.Time) {
	c.phase, c.seats, c.patience = waiting, make([]seat, len(t.peers)), clock.Never
	c.lock.posted++
	if c.try {
		c.patience = now.Add(link.Patience)
	} else {
		c.lock.writer = c.mode == store.Write
	}
	t.claims[c.serial] = c
	t.timers.Add(c)
	c.announce(now)
	t.schedule(c, now)
}

// advance posts the waiters whose turn has come, and forgets a lock that nobody wants.
func (t *table) advance(l *lock, name string, now clock.Time) {
	for l.queue.Len() > 0 && l.admits() {
		next, _ := l.queue.Remove(l.queue.Front()).(*claim)
		t.post(next, now)
	}
	if l.posted == 0 {
		delete(t.locks, name)
	}
}

// setPhase moves a posted claim on, and lets the next waiters follow it.
func (t *table) setPhase(c *claim, phase phase, now clock.Time) {
	vacates := c.phase == waiting && !c.try && c.mode == store.Write
	c.phase = phase
	if vacates {
		c.lock.writer = false
	}
	if phase == gone {
		c.lock.posted--
		delete(t.claims, c.serial)
		t.timers.Remove(c)
	}
	if vacates || phase == gone {
		t.advance(c.lock, c.name, now)
	}
}

// release ends a claim in whatever phase. If awaited, it is answered by released.
func (t *table) release(c *claim, awaited bool, now clock.Time) {
	switch c.phase {
	case queued:
		c.phase = gone
		c.lock.queue.Remove(c.place)
		t.advance(c.lock, c.name, now)
	case waiting, holding, revoked:
		t.leave(c, awaited, nil, now)
		t.review(c, now)
	case leaving, gone:
		if awaited {
			t.tell(c, released, nil)
		}
	}
}

// leave has the nodes drop the entry. If awaited, the caller gets verdict once a
// majority has.
func (t *table) leave(c *claim, awaited bool, verdict error, now clock.Time) {
	t.setPhase(c, leaving, now)
	c.awaited, c.verdict, c.upgrading = awaited, verdict, false
	c.end, c.patience = now.Add(c.term), clock.Never
	c.announce(now)
}

// upgrade tries to make a holding reader the writer. It is answered by changed.
func (t *table) upgrade(c *claim, now clock.Time) {
	if c.phase == holding && !c.upgrading {
		c.upgrading, c.awaited, c.began, c.patience = true, false, now, now.Add(link.Patience)
		for i := range c.seats {
			c.seats[i].writeUntil, c.seats[i].stamp = 0, 0 // whatever is on its way says nothing about this attempt
		}
		c.announce(now)
		t.review(c, now)
	}
}

// downgrade makes a holder a reader, or ends its attempt to upgrade. It is
// answered by changed.
func (t *table) downgrade(c *claim, now clock.Time) {
	if c.phase == holding {
		c.mode, c.upgrading, c.upgraded, c.awaited, c.patience = store.Read, false, false, true, clock.Never
		c.announce(now)
		t.review(c, now)
	}
}

// tick handles what is due.
func (t *table) tick(now clock.Time) {
	for i := range t.peers {
		if p := &t.peers[i]; t.overdueAt(p) <= now {
			t.setTrouble(i, link.Silent(now.Sub(p.stamp)), now)
			p.silent = true
		}
	}
	for c := range t.timers.Ring(now) {
		t.review(c, now)
	}
}

// due returns when tick next has something to do.
func (t *table) due() clock.Time {
	next := t.timers.Next()
	for i := range t.peers {
		next = min(next, t.overdueAt(&t.peers[i]))
	}
	return next
}
