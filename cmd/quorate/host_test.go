//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// shortLease is for tests that wait for a lease to pass. A command is ended once a renewal
// is a third of a lease late, so this one outlasts a stall of 1.6 s on a busy machine.
const shortLease = "QUORATE_LEASE=5s"

// A host is a directory and an environment to run commands in.
type host struct {
	t     *testing.T
	nodes *site.Site // nil unless newHost made them
	addrs []string
	dir   string
	env   []string
}

// newHost returns a host with further variables, on real servers whose namespace has been declared.
func newHost(t *testing.T, nodes int, env ...string) *host {
	t.Helper()
	h := newHostOn(site.New(t, site.Options{Nodes: nodes, Real: true})).with(env...)
	h.run(0, "init").quiet()
	return h
}

func newHostOn(nodes *site.Site) *host {
	h := newHostAt(nodes.T, nodes.Addrs()...)
	h.nodes = nodes
	return h
}

func newHostAt(t *testing.T, addrs ...string) *host {
	h := &host{t: t, addrs: addrs, dir: t.TempDir()}
	h.env = []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"),
		"HOME=" + h.dir,
		"TERM=dumb",
		"QUORATE_ADDRS=" + strings.Join(addrs, ","),
	}
	return h
}

// startUndeclared starts servers that, unlike a site's, begin in quarantine.
func startUndeclared(t *testing.T, n int, serverArgs ...string) (addrs []string) {
	t.Helper()
	for range n {
		addrs = append(addrs, redisproc.Start(t, serverArgs...).Addr())
	}
	return addrs
}

// with returns the host with further variables.
func (h *host) with(env ...string) *host {
	changed := *h
	changed.env = slices.Concat(h.env, env)
	return &changed
}

// restart puts the namespace to use, and then restarts nodes without their data.
func (h *host) restart(nodes ...int) {
	h.t.Helper()
	h.run(0, "lock", "earlier", "true")
	h.run(0, "latch", "create", "earlier", "1")
	for _, i := range nodes {
		h.nodes.Restart(i)
	}
}

func (h *host) write(name, content string, mode os.FileMode) {
	h.t.Helper()
	// A process forked while the file is open would make running it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	site.Must(h.t, os.WriteFile(filepath.Join(h.dir, name), []byte(content), mode))
}

// connect returns a group to poll with, which is far cheaper than running the command.
func (h *host) connect() *node.Group {
	h.t.Helper()
	group := site.Value(node.Connect(site.Context(h.t), node.Config{Addrs: h.addrs}))(h.t)
	h.t.Cleanup(func() { _ = group.Close() })
	return group
}

func (h *host) awaitWaiters(name string, n int) {
	h.t.Helper()
	group := h.connect()
	defer group.Close()
	site.Eventually(h.t, "the waiters are queued", func() bool {
		info := site.Value(rwlock.New(group, name).Inspect(h.t.Context()))(h.t)
		return len(info.Waiters) == n
	})
}
