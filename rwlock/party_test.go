package rwlock_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

const (
	// shortLease is for tests of renewal and expiry.
	shortLease = 1500 * time.Millisecond
	// mediumLease is for tests that place faults between the renewals.
	mediumLease = 9 * time.Second
	// longLease is neither renewed nor over within site.Timeout.
	longLease = 10 * time.Minute
	// manyRoundTrips is time enough for simulated nodes to hear of everything.
	manyRoundTrips = 50 * time.Millisecond

	lockName = "report"
	hashKey  = "{quorate}:state"
	indexKey = "{quorate}:" + queue.IndexKey
)

var (
	cut   = (*proptest.Link).Cut
	stall = (*proptest.Link).Stall
	heal  = (*proptest.Link).Heal
)

// runForWritersAndReaders runs a test for a writer on three nodes, and for a reader on five.
func runForWritersAndReaders(t *testing.T, test func(t *testing.T, s *site.Site, write bool)) {
	t.Helper()
	for nodes, write := range map[int]bool{3: true, 5: false} {
		t.Run(fmt.Sprintf("%d nodes, write=%t", nodes, write), func(t *testing.T) {
			opts := site.Options{Nodes: nodes, Lease: mediumLease}
			site.Run(t, opts, func(t *testing.T, s *site.Site) { test(t, s, write) })
		})
	}
}

// runWithNodeClock runs a test on three nodes that all have such a clock, and a lease of a minute.
func runWithNodeClock(t *testing.T, c proptest.Clock, test func(*testing.T, *site.Site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cluster := proptest.Simulated(t, 3, c, c, c)
		test(t, &site.Site{Cluster: cluster, T: t, Options: site.Options{Nodes: 3, Lease: time.Minute}})
	})
}

// A party is a process, with its handle on the lock called lockName.
type party struct {
	*rwlock.RWLock
	*site.Process
}

func join(s *site.Site, adjust ...func(*node.Config)) *party {
	s.T.Helper()
	process := s.Join(adjust...)
	return &party{RWLock: rwlock.New(process.Group, lockName), Process: process}
}

func joinMany(s *site.Site, n int) []*party {
	s.T.Helper()
	all := make([]*party, n)
	for i := range all {
		all[i] = join(s)
	}
	return all
}

func identity(who string) func(*node.Config) {
	return func(cfg *node.Config) { cfg.Identity = who }
}

// with returns another handle on the party's lock.
func (p *party) with(opts ...rwlock.Option) *rwlock.RWLock {
	return rwlock.New(p.Group, lockName, opts...)
}

// on applies a fault, or heal, to the party's links to some nodes.
func (p *party) on(nodes []int, fault func(*proptest.Link)) {
	for _, i := range nodes {
		fault(p.Link(i))
	}
}

// vanish makes the party look to the nodes like a process that was killed.
func (p *party) vanish() { p.OnEveryLink(cut) }

// sides splits the nodes. The middle one makes a bare majority with either side.
func sides(s *site.Site) (left, middle, right []int) {
	half := len(s.Addrs()) / 2
	for i := range half {
		left = append(left, i)
		right = append(right, half+1+i)
	}
	return left, []int{half}, right
}

// entries returns what a node stores for lockName, dead or not: entries and tombstones.
func entries(s *site.Site, i int) (all []string) {
	s.T.Helper()
	var field *redis.StringCmd
	var index *redis.StringSliceCmd
	_, err := s.Admin(i).Pipelined(s.T.Context(), func(p redis.Pipeliner) error {
		field = p.HGet(s.T.Context(), hashKey, queue.Prefix.Field(lockName))
		index = p.ZRange(s.T.Context(), indexKey, 0, -1)
		return nil
	})
	if !errors.Is(err, redis.Nil) {
		site.Must(s.T, err)
	}
	front, header, isIndexed := strings.Cut(field.Val(), "|")
	if front != "" {
		all = append(all, front)
	}
	for _, element := range index.Val() {
		if isIndexed && strings.HasPrefix(element, strings.Fields(header)[1]) {
			all = append(all, element)
		}
	}
	return all
}

// awaitEntries waits until the given nodes, or else all, store n entries.
func awaitEntries(s *site.Site, n int, nodes ...int) {
	s.T.Helper()
	for i := range s.Addrs() {
		if len(nodes) == 0 || slices.Contains(nodes, i) {
			what := fmt.Sprintf("node %d has %d entries", i, n)
			site.Eventually(s.T, what, func() bool { return len(entries(s, i)) == n })
		}
	}
}
