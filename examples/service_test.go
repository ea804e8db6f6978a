//go:build unix

package examples_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// A backend fails the test if two requests for an account overlap, or their tokens do not rise.
type backend struct {
	t       *testing.T
	entered chan struct{} // a request with the body "slow" has come
	finish  chan struct{} // and may return
	updates atomic.Int64

	mu     sync.Mutex
	busy   map[string]bool
	tokens map[string]uint64
}

func startBackend(t *testing.T) (_ *backend, url string) {
	b := &backend{
		t:       t,
		entered: make(chan struct{}),
		finish:  make(chan struct{}),
		busy:    map[string]bool{},
		tokens:  map[string]uint64{},
	}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	return b, server.URL
}

func (b *backend) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	account := r.URL.Path
	token, _ := strconv.ParseUint(r.Header.Get("Fencing-Token"), 10, 64)
	b.mu.Lock()
	if b.busy[account] || token <= b.tokens[account] {
		b.t.Errorf("%s: token %d after %d, which is busy: %t", account, token, b.tokens[account], b.busy[account])
	}
	b.busy[account] = true
	b.tokens[account] = token
	b.mu.Unlock()

	body, _ := io.ReadAll(r.Body)
	if string(body) == "slow" {
		close(b.entered)
		select {
		case <-b.finish:
		case <-b.t.Context().Done():
		}
	}
	b.updates.Add(1)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.busy[account] = false
}

// awaitUpdates waits for so many more.
func (b *backend) awaitUpdates(n int64) {
	b.t.Helper()
	want := b.updates.Load() + n
	site.Eventually(b.t, "the backend gets updates", func() bool { return b.updates.Load() >= want })
}

// A replica is one process of the service.
type replica struct {
	t      *testing.T
	url    string
	cmd    *exec.Cmd
	log    bytes.Buffer // to be read once it has exited
	exited chan error
}

func startReplica(t *testing.T, addrs []string, args ...string) *replica {
	t.Helper()
	port := site.Value(redisproc.ReservePort())(t)
	t.Cleanup(port.Release)
	r := &replica{t: t, url: "http://" + port.Addr(), exited: make(chan error, 1)}
	r.cmd = exec.CommandContext(t.Context(), example(t, "service"), append(args, "-listen", port.Addr())...)
	r.cmd.Env = append(r.cmd.Environ(), pointAt(addrs)...)
	r.cmd.Stderr = &r.log
	site.Must(t, r.cmd.Start())
	go func() {
		r.exited <- r.cmd.Wait()
		close(r.exited)
	}()
	t.Cleanup(func() { <-r.exited }) //nolint:errcheck // it has been checked, or the test has failed
	r.awaitStatus("/livez", http.StatusOK)
	return r
}

// unreachable is the status of a request that has got no response.
const unreachable = 0

func (r *replica) call(method, path, body string) (status int, response string) {
	request, _ := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return unreachable, err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text)
}

// update returns a channel that gets the status.
func (r *replica) update(account, body string) <-chan int {
	result := make(chan int, 1)
	go func() {
		status, _ := r.call(http.MethodPost, "/accounts/"+account, body)
		result <- status
	}()
	return result
}

func (r *replica) awaitStatus(path string, want int) {
	r.t.Helper()
	site.Eventually(r.t, fmt.Sprint(path, " answers ", want), func() error {
		status, response := r.call(http.MethodGet, path, "")
		if status != want {
			return fmt.Errorf("it answers %d %s", status, response)
		}
		return nil
	})
}

func (r *replica) terminate() { site.Must(r.t, r.cmd.Process.Signal(syscall.SIGTERM)) }

func (r *replica) awaitSuccess() {
	r.t.Helper()
	if err := site.Receive(r.t, "the replica exits", r.exited); err != nil {
		r.t.Fatalf("%v\n%s", err, &r.log)
	}
}

// startLoad has clients update two accounts through each replica. Stop returns how many were told of success.
func startLoad(t *testing.T, replicas ...*replica) (stop func() int64) {
	ctx, cancel := context.WithCancel(t.Context())
	var succeeded atomic.Int64
	var clients sync.WaitGroup
	client := func(r *replica, account string) {
		for ctx.Err() == nil {
			status, response := r.call(http.MethodPost, "/accounts/"+account, "")
			switch status {
			case http.StatusOK:
				succeeded.Add(1)
			case http.StatusServiceUnavailable, unreachable:
				return
			default:
				t.Errorf("an update gets %d %s", status, response)
			}
		}
	}
	for _, r := range replicas {
		for _, account := range []string{"ann", "ann", "bob", "bob"} {
			clients.Go(func() { client(r, account) })
		}
	}
	t.Cleanup(clients.Wait)
	return func() int64 {
		cancel()
		clients.Wait()
		return succeeded.Load()
	}
}

func TestServiceStartsBeforeItsServersAndStopsUnderLoad(t *testing.T) {
	t.Parallel()
	var servers []*redisproc.Server
	var addrs []string
	for range 3 {
		server := redisproc.Start(t, "--requirepass", "first")
		server.Kill()
		servers = append(servers, server)
		addrs = append(addrs, server.Addr())
	}
	passwordFile := filepath.Join(t.TempDir(), "password")
	site.Must(t, os.WriteFile(passwordFile, []byte("first\n"), 0o600))
	backend, backendURL := startBackend(t)
	args := []string{"-backend", backendURL, "-password-file", passwordFile}

	// G9, G10: they live, but are not ready until the servers are.
	leaving := startReplica(t, addrs, args...)
	staying := startReplica(t, addrs, args...)
	unconnected := startReplica(t, addrs, args...)
	leaving.awaitStatus("/readyz", http.StatusServiceUnavailable)
	site.Equal(t, "an early update", <-leaving.update("ann", ""), http.StatusServiceUnavailable)
	unconnected.terminate()
	unconnected.awaitSuccess()
	for _, server := range servers {
		site.Must(t, server.RestartEmpty())
	}
	site.Must(t, node.Init(t.Context(), node.Config{Addrs: addrs, Password: "first"}))

	// The password changes, and the servers end the connections that have used the old one.
	leaving.awaitStatus("/readyz", http.StatusOK)
	staying.awaitStatus("/readyz", http.StatusOK)
	site.Must(t, os.WriteFile(passwordFile, []byte("second\n"), 0o600))
	for _, server := range servers {
		site.Must(t, server.Admin().ConfigSet(t.Context(), "requirepass", "second").Err())
		site.Must(t, server.Admin().ClientKillByFilter(t.Context(), "USER", "default").Err())
	}
	for _, r := range []*replica{leaving, staying} {
		site.Eventually(t, "an update succeeds", func() bool { return <-r.update("ann", "") == http.StatusOK })
	}
	before := backend.updates.Load()

	// One replica has a holder and a waiter, and the other a rival.
	stopLoad := startLoad(t, leaving, staying)
	holder := leaving.update("cy", "slow")
	site.Receive(t, "the holder is at work", backend.entered)
	group := site.Value(node.Connect(t.Context(), node.Config{Addrs: addrs, Password: "second"}))(t)
	defer group.Close()
	rival := staying.update("cy", "")
	waiter := leaving.update("cy", "")
	site.Eventually(t, "both wait", func() bool {
		return len(site.Value(rwlock.New(group, "account/cy").Inspect(t.Context()))(t).Waiters) == 2
	})
	backend.awaitUpdates(20)

	// G12: the waiter is sent away, and the holder finishes before the rival enters.
	leaving.terminate()
	site.Equal(t, "the waiter's status", site.Receive(t, "the waiter returns", waiter), http.StatusServiceUnavailable)
	leaving.awaitStatus("/readyz", http.StatusServiceUnavailable)
	backend.awaitUpdates(20)
	_, metrics := leaving.call(http.MethodGet, "/metrics", "")
	mustMatch(t, metrics, `"error.type","Value":{"Type":"STRING","Value":"closed"}`)
	close(backend.finish)
	site.Equal(t, "the holder's status", site.Receive(t, "the holder returns", holder), http.StatusOK)
	site.Equal(t, "the rival's status", site.Receive(t, "the rival returns", rival), http.StatusOK)
	leaving.awaitSuccess()

	staying.terminate()
	staying.awaitSuccess()
	const ofHolderAndRival = 2
	site.Equal(t, "updates that were confirmed", stopLoad()+ofHolderAndRival, backend.updates.Load()-before)
	// Closing waits only briefly for a straggler, so one node may still list an entry.
	for _, account := range []string{"ann", "bob", "cy"} {
		site.Value(rwlock.New(group, "account/"+account).TryLock(t.Context()))(t)
	}

	// G13: a hold is a span under its request's.
	hold := regexp.MustCompile(`name=quorate.lock.hold id=\w+ parent=(\w+)`).FindStringSubmatch(leaving.log.String())
	if hold == nil {
		t.Fatalf("the log has no hold:\n%s", &leaving.log)
	}
	mustMatch(t, leaving.log.String(), `name="POST /accounts/{id}" id=`+hold[1])
}
