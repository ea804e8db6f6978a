package rwlock

import "context"

// Busy reports whether anybody holds the lock or waits for it.
func (m *RWLock) Busy(ctx context.Context) (bool, error) {
	info, err := m.Inspect(ctx)
	return len(info.Holders)+len(info.Waiters) > 0, err
}
