// Package primitives lists what a node must do for the lock and for the latch. The
// node actors and the membership get their channels, Lua, catch-up and sweep from this table.
package primitives

import (
	"sync"

	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// A Spec is one primitive's row of the table.
type Spec struct {
	// Channel names the channel on which nodes push to a group's coordinator.
	Channel func(script.GroupID) string
	// Lua is its part of the script.
	Lua func() script.Library
	// Prefixes are those of its fields in the hash, and SweepModule the Lua that sweeps them.
	Prefixes    []script.Prefix
	SweepModule string
	SweepKeys   []string // those that the Lua is known to need

	// The lock has neither of these. Its state runs out within a quarantine, and its Lua sweeps alone.

	// IndexKey names a sorted set that has elements if the primitive has anything stored.
	IndexKey string
	// NewRepairs returns a group's catch-up, and its part in the sweep.
	NewRepairs func(*quorum.Group) Repairs
}

// All has the table.
var All = [quorum.Primitives]Spec{
	quorum.Locks: {
		Channel:     queue.Channel,
		Lua:         queue.Lua,
		Prefixes:    queue.Prefixes(),
		SweepKeys:   []string{queue.IndexKey},
		SweepModule: queue.SweepModule,
	},
	quorum.Latches: {
		Channel:     record.Channel,
		Lua:         record.Lua,
		Prefixes:    []script.Prefix{record.Prefix},
		SweepModule: record.SweepModule,
		IndexKey:    record.IndexKey,
		NewRepairs:  newLatchRepairs,
	},
}

// Script returns the script that every node runs.
var Script = sync.OnceValue(func() *script.Script {
	var libraries []script.Library
	sweepModules := map[script.Prefix]string{}
	for _, spec := range All {
		libraries = append(libraries, spec.Lua())
		for _, prefix := range spec.Prefixes {
			sweepModules[prefix] = spec.SweepModule
		}
	}
	return script.Assemble(sweepModules, libraries...)
})

// Sweep returns script.Sweep, with the keys that the primitives need for it.
func Sweep() script.TypedCall[script.Swept] {
	sweep := script.Sweep()
	for _, spec := range All {
		sweep.Keys = append(sweep.Keys, spec.SweepKeys...)
	}
	return sweep
}
