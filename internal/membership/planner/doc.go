// Package planner makes the membership's decisions. It is pure: observations of the
// nodes and the time go into a [View], and two things come out.
//
// [View.States] says which nodes count, and why the others do not:
//
//	quarantine.go  the node may have forgotten a grant or a promise
//	exclusion.go   it is retired, listed twice (duplicate.go), or on a list that may be wrong
//
// [View.Plan] says which markers to write. Its steps are in plan.go, and call on:
//
//	bootstrap.go   the first start of a namespace, and Init
//	schedule.go    when each node's quarantine ends
//	replace.go     the change from the members on record to the group's list
//	join.go        the requests of joining nodes, and their veto
//	foreign.go     a node on which clients with another list have started the namespace
//	shards.go      nodes that are slots of one Cluster
//
// Both begin by comparing the group's list with the members on record, in compare.go.
// What is known of one node is in node.go, and what it records of the members in members.go.
// The documentation of package membership follows one restart through all of this.
package planner
