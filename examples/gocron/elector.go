package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/recipe/election"
	"github.com/quorate/quorate/rwlock"
)

var errNotLeader = errors.New("this host does not lead")

// An elector is a gocron.Elector. No tick runs while nobody leads, which is for up to a
// lease after a leader has died. One that falls on a change of leader may run on both.
type elector struct {
	lease    atomic.Pointer[rwlock.Lease] // the latest, if any
	stop     context.CancelFunc
	campaign sync.WaitGroup
}

// startElector campaigns until Close.
func startElector(group *node.Group, name string) *elector {
	ctx, stop := context.WithCancel(context.Background())
	e := &elector{stop: stop}
	e.campaign.Go(func() {
		for {
			err := election.New(group, name).Lead(ctx, "", e.lead)
			if ctx.Err() != nil {
				return
			}
			slog.Warn("this host does not lead", "cause", err)
			if !errors.Is(err, rwlock.ErrLost) {
				return
			}
		}
	})
	return e
}

func (e *elector) lead(ctx context.Context) error {
	lease, _ := rwlock.FromContext(ctx)
	e.lease.Store(lease)
	<-ctx.Done()
	return nil
}

// IsLeader asks the lease, which unlike a flag is right straight after a pause of the process.
func (e *elector) IsLeader(context.Context) error {
	lease := e.lease.Load()
	if lease == nil {
		return errNotLeader
	}
	return lease.Err()
}

// Close resigns, so that the next host need not wait for the lease to run out.
func (e *elector) Close() {
	e.stop()
	e.campaign.Wait()
}
