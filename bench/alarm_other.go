//go:build !linux

package main

import "time"

// An alarm lets one goroutine sleep. Only Linux's poller needs help with
// times below a millisecond.
type alarm struct{}

func newAlarm() (*alarm, error) { return &alarm{}, nil }

func (*alarm) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}
