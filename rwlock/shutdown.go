package rwlock

import "github.com/quorate/quorate/internal/clock"

func (d *driver) RefuseWaiters(now clock.Time) {
	d.core.RefuseWaiters(now)
	d.core.NotifyCallers(now)
}

func (d *driver) Busy(clock.Time) bool { return d.core.Held() }
