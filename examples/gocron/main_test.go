package main

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorate/quorate/internal/testkit/site"
)

// A journal records which host has run each tick.
type journal struct {
	mu    sync.Mutex
	hosts []int
}

// schedule has a host tick a little later than the one before, as if its clock were slower.
func (j *journal) schedule(t *testing.T, host int, option gocron.SchedulerOption) {
	scheduler := site.Value(gocron.NewScheduler(option))(t)
	task := gocron.NewTask(func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.hosts = append(j.hosts, host)
	})
	firstTick := time.Now().Round(period).Add(period + time.Duration(host)*100*time.Millisecond)
	start := gocron.WithStartAt(gocron.WithStartDateTime(firstTick))
	site.Value(scheduler.NewJob(gocron.DurationJob(period), task, gocron.WithName("job"), start))(t)
	scheduler.Start()
	t.Cleanup(func() { site.Must(t, scheduler.Shutdown()) })
}

func (j *journal) want(t *testing.T, hosts ...int) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !slices.Equal(j.hosts, hosts) {
		t.Fatalf("the job has run on the hosts %v, want %v", j.hosts, hosts)
	}
}

func TestLockerRunsEachTickOnce(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		var runs journal
		for host := range 3 {
			runs.schedule(t, host, gocron.WithDistributedLocker(locker{group: s.Join().Group, period: period}))
		}
		time.Sleep(5*period + period/2)
		runs.want(t, 0, 0, 0, 0, 0)
	})
}

func TestElectorHandsTheJobsOn(t *testing.T) {
	site.Run(t, site.Options{}, func(t *testing.T, s *site.Site) {
		var runs journal
		var electors []*elector
		for host := range 3 {
			e := startElector(s.Join().Group, "scheduler")
			t.Cleanup(e.Close)
			electors = append(electors, e)
			runs.schedule(t, host, gocron.WithDistributedElector(e))
			time.Sleep(10 * time.Millisecond) // so that they stand in this order
		}
		time.Sleep(2*period + period/2)
		electors[0].Close()
		time.Sleep(2 * period)
		runs.want(t, 0, 0, 1, 1)
	})
}
