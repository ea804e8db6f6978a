package properties

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/recipe/election"
	"github.com/quorate/quorate/rwlock"
)

const lastLeader = "the last leader"

// electionProperty checks that there is one leader at most, that Leader names it and
// nobody who has not won (E1), and that every follower hears of the last one, by rising
// tokens (E2).
func electionProperty(r *proptest.Run) {
	parties := startParties(r)
	checker := &electionChecker{lock: newLockCheckers(r, 1)[0], values: map[uint64]string{}, lost: map[string]bool{}}
	var candidates sync.WaitGroup
	for worker := range len(parties) + 1 {
		turns := drawList(r.Rapid, 3, drawTurn)
		candidates.Add(1)
		r.Go(func() {
			defer candidates.Done()
			for i, t := range turns {
				sleep(r.Context(), t.after)
				c := parties[worker%len(parties)].caller(fmt.Sprint("candidate ", worker))
				checker.lead(c, fmt.Sprint(worker, "/", i), t)
			}
		})
	}
	for _, p := range parties {
		questions := drawList(r.Rapid, 8, drawTurn)
		r.Go(func() { checker.follow(p) })
		candidates.Add(1)
		r.Go(func() {
			defer candidates.Done()
			for _, q := range questions {
				sleep(r.Context(), q.after)
				checker.ask(p.caller("asker"), q.timeout)
			}
		})
	}
	candidates.Wait()
	<-r.Healed()
	followed := make(chan struct{})
	var leading sync.WaitGroup
	defer leading.Wait()
	defer close(followed)
	leading.Go(func() { leadUntil(parties[0], followed) })
	r.Wait()
}

// leadUntil stands again if the last of the faults ends its lease.
func leadUntil(p *party, followed <-chan struct{}) {
	for !closed(followed) {
		c := p.caller("at last")
		_ = election.New(c.group, "primary").Lead(p.run.Context(), lastLeader, func(ctx context.Context) error {
			select {
			case <-followed:
			case <-ctx.Done():
			}
			return nil
		})
		stopIfFailed(p.run)
	}
}

// An electionChecker watches one election, in which no two campaigns have the same value.
type electionChecker struct {
	lock *lockChecker

	mu     sync.Mutex
	values map[uint64]string // by token
	lost   map[string]bool   // the values of campaigns that ended while somebody else led throughout
}

// leader returns the lease of a Campaign that has returned, if one is live.
func (checker *electionChecker) leader() *holding {
	for _, h := range checker.lock.holders() {
		if h.Err() == nil {
			return h
		}
	}
	return nil
}

func (checker *electionChecker) lead(c caller, value string, t turn) {
	var leadership *rwlock.Lease
	rival := checker.leader()
	err := c.call(c.run.Context(), "Campaign "+value, t.timeout, func(ctx context.Context) (err error) {
		leadership, err = election.New(c.group, "primary").Campaign(ctx, value)
		return err
	})
	if rival != nil && rival.Err() == nil {
		checker.sawLoss(value)
	}
	if err != nil {
		return
	}
	h := checker.lock.enter(value, leadership, true, nil)
	token, err := h.Token(c.run.Context())
	if err == nil {
		checker.lock.sawToken(h, token)
		checker.sawLeader(c, election.Leader{Value: value, Token: token})
	}
	sleep(h.Context(), t.hold)
	_ = c.call(c.run.Context(), "Unlock", never, h.Unlock, rwlock.ErrLost, node.ErrNoQuorum)
}

func (checker *electionChecker) ask(c caller, timeout time.Duration) {
	var named election.Leader
	actual := checker.leader()
	err := c.call(c.run.Context(), "Leader", timeout, func(ctx context.Context) (err error) {
		named, err = election.New(c.group, "primary").Leader(ctx)
		return err
	}, election.ErrNoLeader, node.ErrNoQuorum)
	if err == nil {
		checker.sawLeader(c, named)
	}
	answered := err == nil || errors.Is(err, election.ErrNoLeader)
	ledThroughout := actual != nil && actual.Err() == nil
	if answered && ledThroughout && named.Value != actual.owner {
		c.run.Errorf("E1: %s: Leader is %+v (%v), while %s leads", c.name, named, err, actual.owner)
	}
}

// follow returns once the party has heard of the last leader.
func (checker *electionChecker) follow(p *party) {
	for heard := false; !heard; {
		c := p.caller("follower")
		_ = c.call(c.run.Context(), "Observe", never, func(ctx context.Context) error {
			var last election.Leader
			for leader, err := range election.New(c.group, "primary").Observe(ctx) {
				if err != nil {
					return err
				}
				if leader.Token <= last.Token {
					c.run.Errorf("E2: %s observes %+v after %+v", c.name, leader, last)
				}
				checker.sawLeader(c, leader)
				last = leader
				heard = leader.Value == lastLeader
				if heard {
					break
				}
			}
			return nil
		})
	}
}

func (checker *electionChecker) sawLeader(c caller, leader election.Leader) {
	checker.mu.Lock()
	defer checker.mu.Unlock()
	c.run.Logf("%s: the leader is %+v", c.name, leader)
	if earlier, ok := checker.values[leader.Token]; ok && earlier != leader.Value {
		c.run.Errorf("E1: %s sees %+v, but that token was %s's", c.name, leader, earlier)
	}
	if checker.lost[leader.Value] {
		c.run.Errorf("E1: %s sees %+v, which has not won", c.name, leader)
	}
	checker.values[leader.Token] = leader.Value
}

func (checker *electionChecker) sawLoss(value string) {
	checker.mu.Lock()
	defer checker.mu.Unlock()
	checker.lost[value] = true
	for _, named := range checker.values {
		if named == value {
			checker.lock.run.Errorf("E1: %s was named, and has not won", value)
		}
	}
}
