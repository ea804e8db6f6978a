package main

import (
	"math/rand/v2"
	"time"
)

// A pacer spaces the operations of one goroutine. Each gap is random, so that
// readers and writers do not fall into step.
type pacer struct {
	clock    *alarm
	interval time.Duration // the mean; zero for no pause
	last     time.Time
}

// wait does not make up for operations that came late.
func (p *pacer) wait() error {
	if p.interval == 0 {
		return nil
	}
	gap := p.interval/2 + rand.N(p.interval)
	now := time.Now()
	pause := max(p.last.Add(gap).Sub(now), 0)
	p.last = now.Add(pause)
	return p.clock.sleep(pause)
}
