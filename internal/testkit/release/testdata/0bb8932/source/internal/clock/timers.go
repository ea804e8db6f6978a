package clock

import (
	"container/heap"
	"iter"
	"slices"
)

// A Timer says when something is due. Embedding one lets a type go into Timers.
type Timer struct {
	due  Time
	slot int
}

// Due returns the time to which the timer is set.
func (t *Timer) Due() Time { return t.due }

func (t *Timer) timer() *Timer { return t }

// Timed is a pointer to something that embeds a Timer.
type Timed interface{ timer() *Timer }

// Timers is a set of things, ordered by when they are due.
type Timers[T Timed] struct{ heap timerHeap[T] }

// Add puts item into the set, as never due.
func (s *Timers[T]) Add(item T) {
	item.timer().due = Never
	heap.Push(&s.heap, item)
}

// Remove takes item out of the set.
func (s *Timers[T]) Remove(item T) { heap.Remove(&s.heap, item.timer().slot) }

// Set says when item, which is in the set, is due.
func (s *Timers[T]) Set(item T, due Time) {
	if t := item.timer(); t.due != due {
		t.due = due
		heap.Fix(&s.heap, t.slot)
	}
}

// Next returns when the first item is due, or Never.
func (s *Timers[T]) Next() Time {
	if len(s.heap) == 0 {
		return Never
	}
	return s.heap[0].timer.due
}

// Ring yields the items that are due at now, each of which is never due again
// unless it is Set. The set may be changed meanwhile.
func (s *Timers[T]) Ring(now Time) iter.Seq[T] {
	return func(yield func(T) bool) {
		for s.Next() <= now {
			item := s.heap[0].item
			s.Set(item, Never)
			if !yield(item) {
				return
			}
		}
	}
}

// Items returns a copy of the set, in no particular order.
func (s *Timers[T]) Items() []T {
	items := slices.Grow([]T(nil), len(s.heap))
	for _, e := range s.heap {
		items = append(items, e.item)
	}
	return items
}

type timerHeap[T Timed] []timed[T]

// A timed keeps the Timer beside its item, which spares a dynamic call per comparison.
type timed[T Timed] struct {
	timer *Timer
	item  T
}

func (h timerHeap[T]) Len() int           { return len(h) }
func (h timerHeap[T]) Less(i, j int) bool { return h[i].timer.due < h[j].timer.due }

func (h timerHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer.slot, h[j].timer.slot = i, j
}

func (h *timerHeap[T]) Push(pushed any) {
	item, _ := pushed.(T)
	item.timer().slot, *h = len(*h), append(*h, timed[T]{item.timer(), item})
}

func (h *timerHeap[T]) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}
