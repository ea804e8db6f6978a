package rwlock_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/rwlock"
)

// An acquirer is Lock, RLock, TryLock or TryRLock.
type acquirer func(context.Context) (*rwlock.Lease, error)

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func patient(t *testing.T) context.Context { return within(t, patience) }

func cancelled(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantErr(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want one that matches %q", err, target)
		}
	}
}

func wantNot(t *testing.T, err, target error) {
	t.Helper()
	if errors.Is(err, target) {
		t.Fatalf("got error %v, which must not match %q", err, target)
	}
}

func wantMention(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got error %v, want one that mentions %q", err, word)
		}
	}
}

// take returns a live lease.
func take(t *testing.T, acquire acquirer) *rwlock.Lease {
	t.Helper()
	lease, err := acquire(patient(t))
	must(t, err)
	must(t, lease.Err())
	return lease
}

func release(t *testing.T, leases ...*rwlock.Lease) {
	t.Helper()
	for _, lease := range leases {
		must(t, lease.Unlock(patient(t)))
	}
}

// refused returns the error of an acquisition that must fail.
func refused(ctx context.Context, t *testing.T, acquire acquirer) error {
	t.Helper()
	lease, err := acquire(ctx)
	if lease != nil || err == nil {
		t.Fatalf("got a lease (error %v), want a refusal", err)
	}
	return err
}

func wantBusy(t *testing.T, tries ...acquirer) {
	t.Helper()
	for _, try := range tries {
		wantErr(t, refused(patient(t), t, try), rwlock.ErrBusy)
	}
}

// under binds an acquirer to a context, such as a lease's.
func under(ctx context.Context, acquire acquirer) acquirer {
	return func(context.Context) (*rwlock.Lease, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return acquire(ctx)
	}
}

// A waiter is an acquisition that runs in the background.
type waiter struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan struct{} // closed once lease and err are set
	lease  *rwlock.Lease
	err    error
}

func begin(t *testing.T, acquire acquirer) *waiter {
	ctx, cancel := context.WithCancel(t.Context())
	w := &waiter{t: t, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.lease, w.err = acquire(ctx)
	}()
	t.Cleanup(func() { <-w.done })
	return w
}

func (w *waiter) entered() *rwlock.Lease {
	w.t.Helper()
	await(w.t, w.done, "the waiter enters")
	must(w.t, w.err)
	return w.lease
}

func (w *waiter) failed() error {
	w.t.Helper()
	await(w.t, w.done, "the waiter fails")
	if w.lease != nil {
		w.t.Fatal("the waiter entered, and should have failed")
	}
	return w.err
}

func stillWaiting(t *testing.T, waiters ...*waiter) {
	t.Helper()
	time.Sleep(moment)
	for i, w := range waiters {
		select {
		case <-w.done:
			t.Fatalf("waiter %d returned too early, with error %v", i, w.err)
		default:
		}
	}
}

func await[T any](t *testing.T, event <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-event:
	case <-time.After(patience):
		t.Fatalf("never happened: %s", what)
	}
	return value
}

// eventually polls for a change on a node, which sends no event.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// throughout repeats a check for as long as d.
func throughout(d time.Duration, check func()) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(moment) {
		check()
	}
	check()
}

// wantEnded waits for a lease's end, and checks every way to learn its cause.
func wantEnded(t *testing.T, lease *rwlock.Lease, causes ...error) {
	t.Helper()
	await(t, lease.Done(), "the lease ends")
	await(t, lease.Context().Done(), "the lease's context ends")
	wantErr(t, lease.Err(), causes...)
	wantErr(t, context.Cause(lease.Context()), causes...)
}

// A room is what a lock guards. It notices a writer who is not alone (L1).
type room struct{ readers, writers, visits atomic.Int64 }

func (r *room) visit(t *testing.T, write bool) {
	mine := &r.readers
	if write {
		mine = &r.writers
	}
	mine.Add(1)
	defer mine.Add(-1)
	r.visits.Add(1)
	time.Sleep(100 * time.Microsecond)
	if readers, writers := r.readers.Load(), r.writers.Load(); write && readers+writers > 1 || !write && writers > 0 {
		t.Errorf("%d writers and %d readers hold together", writers, readers)
	}
}
