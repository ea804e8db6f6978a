package latch_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

var loneNode = site.Options{Nodes: 1, Lease: time.Minute}

func TestA2PushesReachMoreWatchersThanOneBatchNotifies(t *testing.T) {
	run(t, loneNode, func(t *testing.T, s *fixture) {
		workers := s.join()
		worker := workers.create("start", 1, neverRenewed)
		var handles []*latch.Latch
		for range record.WatchersInRecord + record.NotificationsPerBatch + 5 {
			handles = append(handles, s.join().attach("start"))
		}
		time.Sleep(100 * time.Millisecond) // all have subscribed
		workers.Link(0).DropPushes()       // so the watchers must relay
		site.Must(t, worker.CountDown(s.ctx))
		soon := site.Within(t, 10*time.Millisecond)
		for _, l := range handles {
			select {
			case <-l.Done():
			case <-soon.Done():
				t.Fatal("a watcher is left to its poll")
			}
		}
	})
}

// The group has too many latches to name them in each poll, and more than that change.
func TestA2WakesAmongManyChangesWhenEveryPushIsLost(t *testing.T) {
	run(t, loneNode, func(t *testing.T, s *fixture) {
		const watched = record.PageSize + 10
		deaf, worker := s.join(), s.join()
		deaf.OnEveryLink((*proptest.Link).DropPushes)
		handles := make([]*latch.Latch, watched)
		site.Must(t, inParallel(watched, watched, func(i int) (err error) {
			handles[i], err = latch.New(s.ctx, deaf.Group, fmt.Sprintf("%04d", i), 1, neverRenewed)
			return err
		}))
		worker.create("one more", 0)
		for _, i := range []int{watched - 1, 0} {
			time.Sleep(100 * time.Millisecond)
			site.Must(t, worker.attach(fmt.Sprintf("%04d", i)).CountDown(s.ctx))
			s.opens(handles[i])
		}
	})
}

// TestScaleWatchers opens a latch of which many groups watch another, and then that other.
func TestScaleWatchers(t *testing.T) {
	t.Parallel()
	slowLog := []string{"--slowlog-log-slower-than", "1000", "--slowlog-max-len", "100000", "--maxclients", "20000"}
	s := newFixture(site.New(t, site.Options{Nodes: 1, Lease: time.Minute, Real: true, ServerArgs: slowLog}))
	s.ctx = site.Within(t, 10*time.Minute)
	worker := s.join()
	last := worker.create("watched", 1, neverRenewed)
	// Through the site's relay, each connection would take three open files.
	port := site.Value(s.Admin(0).ConfigGet(s.ctx, "port").Result())(t)["port"]
	direct := node.Config{Addrs: []string{"127.0.0.1:" + port}, Lease: time.Minute}
	handles := make([]*latch.Latch, scaled(5, 5000))
	for i := range handles {
		g := site.Value(node.Connect(s.ctx, direct))(t)
		t.Cleanup(func() { site.Must(t, g.Close()) })
		handles[i] = site.Value(latch.Attach(s.ctx, g, "watched"))(t)
	}

	const others = 20
	before := s.publishCalls()
	for i := range others {
		site.Must(t, worker.create(strconv.Itoa(i), 1).CountDown(s.ctx))
	}
	site.Equal(t, "pushes about latches with one watcher", s.publishCalls()-before, others)

	s.measure(fmt.Sprintf("waking %d groups", len(handles)), []int{0}, func() {
		site.Must(t, last.CountDown(s.ctx))
		s.opens(handles...)
	})
}

// publishCalls returns how often the first node has run PUBLISH.
func (s *fixture) publishCalls() (calls int) {
	s.T.Helper()
	stats := s.Admin(0).InfoMap(s.ctx, "commandstats").Item("Commandstats", "cmdstat_publish")
	_, err := fmt.Sscanf(stats, "calls=%d", &calls)
	site.Must(s.T, err)
	return calls
}
