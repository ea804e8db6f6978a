package embedded

import (
	"net"
	"strconv"
	"strings"

	"github.com/quorate/quorate/internal/testkit/wire"
)

const slotCount = 16384

// AnnounceSlots makes the node answer CLUSTER SLOTS with an equal range for each of
// primaries. That is all that it knows of a Cluster: it takes any key, and redirects nothing.
func (n *Node) AnnounceSlots(primaries []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.primaries = primaries
}

// AsRedisCluster divides the slots between the nodes, and returns their redis+cluster:// URL.
func (c Cluster) AsRedisCluster() string {
	for _, n := range c {
		n.AnnounceSlots(c.Addrs())
	}
	return "redis+cluster://" + c[0].Addr()
}

func (n *Node) listSlots(out []byte, args []string) []byte {
	form := strings.ToUpper(strings.Join(args, " "))
	if form != "CLUSTER SLOTS" {
		return appendUnsupported(out, form)
	}
	ranges := int64(len(n.primaries))
	out = wire.AppendHeader(out, '*', ranges)
	for i := range ranges {
		host, port, _ := net.SplitHostPort(n.primaries[i])
		portNumber, _ := strconv.ParseInt(port, 10, 64)
		out = wire.AppendHeader(out, '*', 3)
		out = wire.AppendHeader(out, ':', i*slotCount/ranges)
		out = wire.AppendHeader(out, ':', (i+1)*slotCount/ranges-1)
		out = wire.AppendHeader(out, '*', 2)
		out = wire.AppendBulk(out, host)
		out = wire.AppendHeader(out, ':', portNumber)
	}
	return out
}
