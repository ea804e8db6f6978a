package store

import (
	"strings"
)

// A Namespace names the keys and channels of a set of locks and latches.
type Namespace string

// braces would end the Cluster hash tag early, or let two namespaces overlap.
var braces = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

func (n Namespace) prefix() string { return "{" + braces.Replace(string(n)) + "}:" }

// LatchChannel is where nodes announce that a latch has changed.
func (n Namespace) LatchChannel() string { return n.prefix() + "latches" }

// GroupChannel is where nodes push a group's grants.
func (n Namespace) GroupChannel(id GroupID) string { return n.prefix() + "group:" + id.String() }

// A GroupID is the random name of one group.
type GroupID uint64

// String returns the id as it is stored.
func (id GroupID) String() string { return string(appendHex(nil, uint64(id), groupWidth)) }

// A Kind is the prefix under which locks or latches are stored.
type Kind string

// The kinds of names.
const (
	Locks   Kind = "l:"
	Latches Kind = "c:"
)

// Field returns the field of the hash that holds name.
func (k Kind) Field(name string) string { return string(k) + name }
