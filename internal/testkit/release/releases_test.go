package release

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	oldlatch "github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/latch"
	oldnode "github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/node"
	oldlock "github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/rwlock"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

const (
	mixedLease = 3 * time.Second
	stateKey   = "{quorate}:state"
	lockName   = "lock"
	latchName  = "latch"
)

// A mixedSite is empty nodes, for clients of the first release and of this one.
type mixedSite struct{ *site.Site }

func runMixed(t *testing.T, opts site.Options, test func(*testing.T, mixedSite)) {
	t.Helper()
	t.Parallel()
	site.Run(t, opts, func(t *testing.T, s *site.Site) {
		proptest.Undeclared(s)
		test(t, mixedSite{Site: s})
	})
}

// clientWithout returns a client that is cut off from the given nodes.
func (s mixedSite) clientWithout(nodes ...int) *proptest.Client {
	client := s.NewClient()
	for _, i := range nodes {
		client.Link(i).Cut()
	}
	return client
}

func (s mixedSite) connectOld(client *proptest.Client) (*oldnode.Group, error) {
	cfg := oldnode.Config{Addrs: s.Addrs(), Dial: client.Dial, Lease: mixedLease, Identity: "old worker"}
	g, err := oldnode.Connect(site.Context(s.T), cfg)
	if err == nil {
		s.T.Cleanup(func() { site.Must(s.T, g.Close()) })
	}
	return g, err
}

func (s mixedSite) connectNew(client *proptest.Client) (*node.Group, error) {
	cfg := client.Config()
	cfg.Lease = mixedLease
	g, err := node.Connect(site.Context(s.T), cfg)
	if err == nil {
		s.T.Cleanup(func() { site.Must(s.T, g.Close()) })
	}
	return g, err
}

// An oldHolder is a process of the first release that holds the lock, and has made
// the latch with one of its two arrivals.
type oldHolder struct {
	*proptest.Client
	group *oldnode.Group
	lease *oldlock.Lease
	token uint64
}

func (s mixedSite) startOldHolder() *oldHolder {
	t := s.T
	t.Helper()
	ctx := site.Context(t)
	h := &oldHolder{Client: s.NewClient()}
	h.group = site.Value(s.connectOld(h.Client))(t)
	l := site.Value(oldlatch.New(ctx, h.group, latchName, 2, oldlatch.WithTTL(oldlatch.Forever)))(t)
	site.Must(t, l.Arrive(ctx, "old"))
	h.lease = site.Value(oldlock.New(h.group, lockName).Lock(ctx))(t)
	h.token = site.Value(h.lease.Token(ctx))(t)
	return h
}

// stop ends the process without a word to the nodes.
func (h *oldHolder) stop(t *testing.T) {
	t.Helper()
	h.Crash()
	site.Must(t, h.group.Close())
}

// wantOldLatch takes the latch of an oldHolder to its end.
func wantOldLatch(t *testing.T, g *node.Group) {
	t.Helper()
	ctx := site.Context(t)
	l := site.Value(latch.Attach(ctx, g, latchName))(t)
	site.Equal(t, "arrivals to go", site.Value(l.Count(ctx))(t), 1)
	site.Must(t, l.Arrive(ctx, "new"))
	site.Must(t, l.Wait(ctx))
}

// formats returns the first letter of each node's marker, or a dash if it has none.
func (s mixedSite) formats() (formats string) {
	for i := range s.Addrs() {
		marker := s.Admin(i).HGet(context.Background(), stateKey, "marker").Val()
		formats += (marker + "-")[:1]
	}
	return formats
}

func (s mixedSite) wantNoneUpgraded() {
	s.T.Helper()
	if strings.Contains(s.formats(), "2") {
		s.T.Fatalf("the nodes have the formats %s while an old client runs", s.formats())
	}
}

// pad adds so many fields to each node's hash, which no client looks at.
func (s mixedSite) pad(fields int) {
	const perCommand = 10_000
	for i := range s.Addrs() {
		for first := 0; first < fields; first += perCommand {
			var pairs []string
			for field := first; field < min(first+perCommand, fields); field++ {
				pairs = append(pairs, "padding "+strconv.Itoa(field), "")
			}
			site.Must(s.T, s.Admin(i).HSet(s.T.Context(), stateKey, pairs).Err())
		}
	}
}

func wantNewRefused(t *testing.T, err error) {
	t.Helper()
	site.WantError(t, err, node.ErrConfig)
	site.WantErrorText(t, err, "format 1", `"old worker"`, "stop all such clients")
}

func wantOldRefused(t *testing.T, err error) {
	t.Helper()
	site.WantError(t, err, oldnode.ErrConfig)
	site.WantErrorText(t, err, "format 2", "upgrade quorate")
}
