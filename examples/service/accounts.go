package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

const (
	// waitTimeout bounds the wait for an account, and workTimeout the backend's work on it.
	waitTimeout = 10 * time.Second
	workTimeout = 15 * time.Second

	maxBodyBytes = 1 << 20
)

var errConnecting = errors.New("still connecting to Redis")

// accounts passes updates on to the backend, one for each account at a time.
type accounts struct {
	backend string
	group   atomic.Pointer[node.Group] // nil until it has connected
}

func (a *accounts) ready() error {
	group := a.group.Load()
	if group == nil {
		return errConnecting
	}
	return group.Ready()
}

func (a *accounts) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if err := a.ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// serveUpdate answers 503 only if the backend has not been called, so that is safe to retry.
func (a *accounts) serveUpdate(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	lease, err := a.lock(r.Context(), id)
	if errors.Is(err, node.ErrConfig) { // the id is too long
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	// The lease's context ends with the lease, and not when the client hangs up.
	err = lease.Do(lease.Context(), func(ctx context.Context) error { return a.update(ctx, lease, id, body) })
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

func (a *accounts) lock(ctx context.Context, id string) (*rwlock.Lease, error) {
	if err := a.ready(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return rwlock.New(a.group.Load(), "account/"+id).Lock(ctx)
}

// update sends a fencing token along, by which the backend can refuse a request that comes late.
func (a *accounts) update(ctx context.Context, lease *rwlock.Lease, id string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	token, err := lease.Token(ctx)
	if err != nil {
		return err
	}
	target := a.backend + "/accounts/" + url.PathEscape(id)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Fencing-Token", strconv.FormatUint(token, 10))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the backend says %s", response.Status)
	}
	return nil
}
