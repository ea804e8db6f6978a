package quorum_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/internal/quorum"
)

func TestWindowWidensOnlyForSlowJobs(t *testing.T) {
	size := quorum.WindowSize{Narrow: 2, Wide: 10, WidenAfter: time.Second}
	for jobTime, want := range map[time.Duration]int{time.Millisecond: 2, 2500 * time.Millisecond: 6, time.Hour: 10} {
		synctest.Test(t, func(t *testing.T) {
			window := quorum.NewWindow(size)
			var jobs sync.WaitGroup
			defer jobs.Wait()
			began := time.Now()
			started := 0
			for ; ; started++ {
				leave, err := window.Enter(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				if time.Since(began) >= jobTime {
					leave()
					break
				}
				jobs.Go(func() {
					defer leave()
					time.Sleep(jobTime)
				})
			}
			if started != want {
				t.Errorf("%d jobs of %v were in flight, want %d", started, jobTime, want)
			}
		})
	}
}
