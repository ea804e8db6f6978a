package script

import "strings"

// A Namespace names the keys and channels of a set of locks and latches.
type Namespace string

// hashKey names the hash that has all of a namespace's state, but for the latches' sets.
const hashKey = "state"

// braces would end the Cluster hash tag early, or let two namespaces overlap.
var braces = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

func (n Namespace) hashTag() string { return braces.Replace(string(n)) }
func (n Namespace) prefix() string  { return "{" + n.hashTag() + "}:" }

// Channel returns the namespace's channel of the given name.
func (n Namespace) Channel(name string) string { return n.prefix() + name }

// A GroupID is the random name of one group.
type GroupID uint64

// GroupIDSize is the length of a GroupID as it is stored.
const GroupIDSize = 16

// String returns the id as it is stored.
func (id GroupID) String() string { return string(AppendHex(nil, uint64(id), GroupIDSize)) }

// A Prefix tells what a field of the hash holds, such as a lock or a latch. It is a
// letter and a colon.
type Prefix string

const (
	prefixSize = 2
	// senderPrefix is for the last batch of each group.
	senderPrefix Prefix = "g:"
)

// Field returns the field of the hash that holds name.
func (p Prefix) Field(name string) string { return string(p) + name }
