package main

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

type (
	// A lockClient returns the locker for one goroutine.
	lockClient func() (locker, error)
	locker     func(ctx context.Context, name string, m mode) (unlock, error)
	unlock     func(context.Context) error
)

// shared is the client whose goroutines can all use one locker.
func shared(lock locker) lockClient {
	return func() (locker, error) { return lock, nil }
}

// A lockLoad locks, holds and unlocks in a loop.
type lockLoad struct {
	clients    int
	goroutines int // in each client
	readers    int // how many of the clients only read
	oneName    bool
	hold       time.Duration
	// Other libraries get a new name each time, on which they are at their fastest.
	newNamesForOthers bool
	// The mean time from one call of a goroutine to its next. Zero leaves no pause.
	readInterval, writeInterval time.Duration
}

func (l lockLoad) prepare(ctx context.Context, c contender, s servers) (preparedLoad, error) {
	if l.newNamesForOthers && c.kind != ours {
		l.oneName = false
	}
	var workers []*worker
	inside := new(occupancy)
	for i := range l.clients {
		client, err := c.locks(ctx, s)
		if err != nil {
			return preparedLoad{}, err
		}
		m := writing
		if i < l.readers {
			m = reading
		}
		for range l.goroutines {
			name := s.sharedName()
			if !l.oneName {
				name = fmt.Sprint(name, ":", len(workers), ":")
				inside = new(occupancy)
			}
			w, err := l.newWorker(client, name, m, inside)
			if err != nil {
				return preparedLoad{}, err
			}
			workers = append(workers, w)
		}
	}
	return preparedLoad{workers: workers}, nil
}

func (l lockLoad) newWorker(client lockClient, base string, m mode, inside *occupancy) (*worker, error) {
	lock, err := client()
	if err != nil {
		return nil, err
	}
	clock, err := newAlarm()
	if err != nil {
		return nil, err
	}
	interval := l.writeInterval
	if m == reading {
		interval = l.readInterval
	}
	pace := pacer{clock: clock, interval: interval}
	w := &worker{reads: m == reading, paced: interval > 0}
	turn := 0
	w.operation = func(ctx context.Context) error {
		name := base
		if !l.oneName {
			// Fail-fast redsync can leave its key on the slowest node. On a
			// reused name it would then wait for itself until the key expires.
			turn++
			name += strconv.Itoa(turn)
		}
		w.note(pace.wait())
		w.beginWait()
		unlock, err := lock(ctx, name, m)
		if err != nil {
			return err
		}
		w.endWait()
		allowed := inside.enter(m)
		if !allowed {
			w.violated("two holders at once")
		}
		w.note(clock.sleep(l.hold))
		inside.leave(m)
		// The work was done, so a contender gets the credit even if it reports a failed unlock.
		w.note(unlock(ctx))
		return nil
	}
	return w, nil
}
