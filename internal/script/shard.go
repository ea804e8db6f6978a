package script

import "strconv"

// slotCount is the number of hash slots in a Cluster.
const slotCount = 16384

// shardInfix cannot be part of an escaped namespace, in which % is followed by a digit.
const shardInfix = "%shard"

// A Keyspace names the keys and channels of one node.
type Keyspace interface {
	// Channel returns the channel of the given name.
	Channel(name string) string
	prefix() string
}

// A shard is the hash tag of a node that a Cluster keeps apart from its namespace's own slot.
type shard string

func (s shard) prefix() string             { return "{" + string(s) + "}:" }
func (s shard) Channel(name string) string { return s.prefix() + name }

// Slot returns the slot of one of count nodes in a Cluster. They are evenly
// spaced, and the first is the namespace's own, whatever the count.
func (n Namespace) Slot(node, count int) int {
	own := int(crc16(0, n.hashTag()))
	return (own + node*slotCount/count) % slotCount
}

// Shard returns the names for one of count nodes in a Cluster, which all hash to its
// Slot. Each node has channels of its own, since a Cluster forwards every push to all servers.
func (n Namespace) Shard(node, count int) Keyspace {
	// Rule: shards/first-is-shared-by-all-counts
	if node == 0 {
		return n
	}
	slot := n.Slot(node, count)
	stem := n.hashTag() + shardInfix + strconv.Itoa(node) + "."
	stemSum := crc16(0, stem)
	for number := 0; ; number++ {
		suffix := strconv.Itoa(number)
		if int(crc16(stemSum, suffix))%slotCount == slot {
			return shard(stem + suffix)
		}
	}
}

// crc16 continues the checksum by which a Cluster hashes keys. go-redis does not export its own.
func crc16(sum uint16, text string) uint16 {
	const polynomial = 0x1021 // XMODEM
	for i := range len(text) {
		sum ^= uint16(text[i]) << 8
		for range 8 {
			carry := sum >> 15
			sum = sum<<1 ^ carry*polynomial
		}
	}
	return sum
}
