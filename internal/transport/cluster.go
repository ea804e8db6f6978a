package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/script"
)

// slotMapTTL is for how long one answer to CLUSTER SLOTS serves all of a group's nodes.
// It spares the servers that are left while every client looks for a new primary.
const slotMapTTL = 500 * time.Millisecond

var errSlotMoves = fmt.Errorf("%w: its slot goes to another server, by a failover or a resharding", script.ErrRefused)

// A slotConn is the way to one slot of a Cluster.
type slotConn struct {
	Conn
	name string
}

// slotConns returns a node for each of Config.Shards, or else one for the namespace's own slot.
func slotConns(cfg Config, open func(slot int) Conn) []Conn {
	conns := make([]Conn, max(cfg.Shards, 1))
	for node := range conns {
		slot := cfg.Namespace.Slot(node, len(conns))
		conn := open(slot)
		name := conn.String()
		if len(conns) > 1 {
			name = fmt.Sprintf("%s slot %d", name, slot)
		}
		conns[node] = slotConn{Conn: conn, name: name}
	}
	return conns
}

func (c slotConn) Process(ctx context.Context, cmd redis.Cmder) error {
	return explainRedirection(c.Conn.Process(ctx, cmd))
}

func (c slotConn) Pipeline(ctx context.Context, cmds []*redis.Cmd) {
	c.Conn.Pipeline(ctx, cmds)
	for _, cmd := range cmds {
		cmd.SetErr(explainRedirection(cmd.Err()))
	}
}

// explainRedirection takes a node as down while its slot moves, since it goes into quarantine
// afterwards anyway. A Cluster then runs no batch unless all its keys exist, and are on one server.
func explainRedirection(err error) error {
	if err == nil {
		return nil
	}
	for _, redirection := range []string{"MOVED ", "ASK ", "TRYAGAIN "} {
		if redis.HasErrorPrefix(err, redirection) {
			return errSlotMoves
		}
	}
	return err
}

func (c slotConn) String() string { return c.name }

// A slotMap says which primary has each slot of a Cluster.
type slotMap struct {
	lifetime context.Context //nolint:containedctx // the group's
	servers  directory

	turn   chan struct{} // its one slot guards latest
	latest result[[]redis.ClusterSlot]
	expiry time.Time
}

func (m *slotMap) primaryOf(slot int) (string, error) {
	ranges, err := m.load()
	if err != nil {
		return "", err
	}
	hasSlot := func(r redis.ClusterSlot) bool { return r.Start <= slot && slot <= r.End }
	i := slices.IndexFunc(ranges, hasSlot)
	if i < 0 || len(ranges[i].Nodes) == 0 {
		return "", fmt.Errorf("no primary of the Cluster has slot %d", slot)
	}
	return ranges[i].Nodes[0].Addr, nil
}

func (m *slotMap) load() ([]redis.ClusterSlot, error) {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	if !time.Now().Before(m.expiry) {
		ask := question[[]redis.ClusterSlot](m.askForSlots)
		m.latest.value, m.latest.err = ask.askInTurn(m.lifetime, m.servers.connector, m.servers.shuffled())
		m.expiry = time.Now().Add(slotMapTTL)
	}
	return m.latest.value, m.latest.err
}

func (m *slotMap) askForSlots(ctx context.Context, s *server) ([]redis.ClusterSlot, error) {
	cmd := redis.NewClusterSlotsCmd(ctx, "cluster", "slots")
	err := s.Process(ctx, cmd)
	switch {
	case err != nil && strings.Contains(err.Error(), "cluster support disabled"):
		return nil, configError("this server is not part of a Cluster; write its URL without +cluster, and set no Shards")
	case err != nil:
		return nil, err
	case len(cmd.Val()) == 0:
		return nil, errors.New("it knows of no slots")
	}
	var addrs []string
	for _, slots := range cmd.Val() {
		for i := range slots.Nodes {
			node := &slots.Nodes[i]
			node.Addr = completeAddr(node.Addr, s.String())
			addrs = append(addrs, node.Addr)
		}
	}
	m.servers.discovered.Store(&addrs)
	return cmd.Val(), nil
}

// completeAddr fills in what a server leaves to the address at which it was asked, as go-redis does.
func completeAddr(announced, asked string) string {
	host, port, _ := net.SplitHostPort(announced)
	askedHost, askedPort, _ := net.SplitHostPort(asked)
	ip, _ := netip.ParseAddr(host)
	askedIP, _ := netip.ParseAddr(askedHost)
	isUnknown := host == "" || host == "?"
	isLocalToServer := ip.IsLoopback() && !askedIP.IsLoopback()
	if isUnknown || isLocalToServer {
		host = askedHost
	}
	if port == "0" {
		port = askedPort
	}
	return net.JoinHostPort(host, port)
}

// A clusterAddress is a redis+cluster:// URL.
type clusterAddress struct{ *redis.ClusterOptions }

func (a clusterAddress) String() string { return a.Addrs[0] }

func (a clusterAddress) open(lifetime context.Context, cfg Config) []Conn {
	inURL := &redis.Options{
		Network:    "tcp",
		Addr:       a.Addrs[0],
		ClientName: a.ClientName,
		Protocol:   a.Protocol,
		Username:   a.Username,
		Password:   a.Password,
		TLSConfig:  a.TLSConfig,
	}
	slots := &slotMap{
		lifetime: lifetime,
		servers:  directory{connector: newConnector(cfg, inURL), seeds: a.Addrs},
		turn:     make(chan struct{}, 1),
	}
	return slotConns(cfg, func(slot int) Conn {
		find := func() (string, error) { return slots.primaryOf(slot) }
		return newFollowingConn(lifetime, a.String(), newConnector(cfg, inURL), slots.servers.connector, find)
	})
}
