// Package mailbox provides a bounded, typed queue with many senders and one
// receiver, who takes everything that has gathered at once.
//
// The overflow rule: a full mailbox never drops what it has accepted. [Mailbox.Put]
// waits for room, and [Mailbox.TryPut] refuses the new message with [ErrFull].
package mailbox

import (
	"context"
	"errors"
	"sync"
)

var (
	// ErrFull is TryPut's refusal of a message for which there is no room.
	ErrFull = errors.New("mailbox is full")
	// ErrClosed is the refusal of a message that comes after Close.
	ErrClosed = errors.New("mailbox is closed")
)

// A Mailbox queues messages of type M in the order of their arrival.
//
// It is not a channel, because a channel cannot be emptied in one step, nor be
// closed by its receiver without losing a message or panicking a sender.
type Mailbox[M any] struct {
	capacity int
	ready    chan struct{}

	mu     sync.Mutex
	queue  []M
	room   chan struct{} // made by a sender who waits, closed by Drain or Close
	closed bool
}

// New returns a mailbox that holds up to capacity messages.
func New[M any](capacity int) *Mailbox[M] {
	return &Mailbox[M]{capacity: capacity, ready: make(chan struct{}, 1)}
}

// Put queues message. If the mailbox is full it waits for room, or until ctx ends.
func (m *Mailbox[M]) Put(ctx context.Context, message M) error {
	for {
		room, err := m.offer(message)
		if room == nil {
			return err
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// TryPut queues message, or returns ErrFull. It never waits.
func (m *Mailbox[M]) TryPut(message M) error {
	_, err := m.offer(message)
	return err
}

func (m *Mailbox[M]) offer(message M) (room <-chan struct{}, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closed:
		return nil, ErrClosed
	case len(m.queue) >= m.capacity:
		if m.room == nil {
			m.room = make(chan struct{})
		}
		return m.room, ErrFull
	}
	if m.queue = append(m.queue, message); len(m.queue) == 1 {
		m.wakeReceiver()
	}
	return nil, nil
}

// Ready delivers a value when there may be something to drain, and after Close.
func (m *Mailbox[M]) Ready() <-chan struct{} { return m.ready }

// Drain takes all queued messages without waiting, and reports whether more can
// come. It reuses the storage of spent, which is an earlier batch or nil.
func (m *Mailbox[M]) Drain(spent []M) (batch []M, open bool) {
	clear(spent)
	m.mu.Lock()
	defer m.mu.Unlock()
	batch, m.queue = m.queue, spent[:0]
	m.wakeSenders()
	return batch, !m.closed
}

// Close refuses further messages. Those already queued can still be drained.
func (m *Mailbox[M]) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.wakeSenders()
	m.wakeReceiver()
}

func (m *Mailbox[M]) wakeReceiver() {
	select {
	case m.ready <- struct{}{}:
	default:
	}
}

func (m *Mailbox[M]) wakeSenders() {
	if m.room != nil {
		close(m.room)
		m.room = nil
	}
}
