package node_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
	"github.com/quorate/quorate/rwlock"
)

var awkwardNames = []string{
	"a", "A", "a ", " a", "a:b", "{a}:b:c", "{a}", "{b}", "{}", "}{", "marker", "q:a", "d:", "c:a", "*", "a|b;c,d",
	"%7Ba%7D", "\x00", "a\x00", "\xff\xfe", "\xff\xfd", "\r\n", "!", "*1", "名前", strings.Repeat("n", 1024),
}

// wantDistinctNames holds all the locks at once, and gives every latch a count of its own.
func wantDistinctNames(t *testing.T, g *node.Group) {
	t.Helper()
	ctx := site.Context(t)
	var latches []*latch.Latch
	for i, name := range awkwardNames {
		site.Value(rwlock.New(g, name).Lock(ctx))(t)
		latches = append(latches, site.Value(latch.New(ctx, g, name, i+1))(t))
		site.Must(t, latches[i].Arrive(ctx, name))
	}
	for i, l := range latches {
		wantCount(t, l, i)
		got := site.Value(l.Arrived(ctx))(t)
		if !slices.Equal(got, awkwardNames[i:i+1]) {
			t.Errorf("the id %q came back as %q", awkwardNames[i], got)
		}
	}
	var lockNames, latchNames []string
	for info, err := range rwlock.List(ctx, g) {
		lockNames = append(lockNames, site.Value(info.Name, err)(t))
	}
	for info, err := range latch.List(ctx, g) {
		latchNames = append(latchNames, site.Value(info.Name, err)(t))
	}
	want := slices.Sorted(slices.Values(awkwardNames))
	if !slices.Equal(lockNames, want) || !slices.Equal(latchNames, want) {
		t.Errorf("listed the locks %q and the latches %q, want %q", lockNames, latchNames, want)
	}
}

func TestAwkwardNamesStayDistinct(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Real: true})
	g := joinInService(s, proptest.WithLease(longLease)).Group
	wantDistinctNames(t, g)
}

func TestAwkwardNamesAndNamespacesOnACluster(t *testing.T) {
	t.Parallel()
	client := startRedisCluster(t).newClient(t)
	for _, namespace := range []string{"", "{}", "}", "a}:b"} {
		cfg := node.Config{Clients: []redis.UniversalClient{client}, Namespace: namespace}
		mustInit(t, cfg)
		wantDistinctNames(t, connect(t, cfg))
	}
}

func TestNamespacesAreUnrelated(t *testing.T) {
	t.Parallel()
	s := site.New(t, site.Options{Nodes: 1, Real: true})
	for i, namespace := range []string{"a", "A", "{a}", "%7Ba%7D", "a}:state", "a b", "\xff"} {
		g := connect(t, node.Config{Addrs: s.Addrs(), Namespace: namespace, Lease: longLease + time.Duration(i)*time.Second})
		site.Value(rwlock.New(g, "name").TryLock(site.Context(t)))(t)
		site.Value(latch.New(site.Context(t), g, "name", i+1))(t)
	}
}
