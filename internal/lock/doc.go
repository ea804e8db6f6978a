// Package lock decides everything about one group's locks. It has no goroutine, channel
// or clock, and draws random numbers only from the source that it is given. Calls, replies
// and times go into a Table, and batches for the nodes and events for the callers come out.
//
// Each call for a lock is a Request. It is queued here until it either shares an entry that
// the group holds already, or gets one of its own. An entry goes through these phases:
//
//	          a majority grants it         a node says so
//	waiting ────────────────────► holding ─────────────► revoked
//	   │ sends WAIT, or DROP         │ sends HOLD           │ sends nothing
//	   │ while there is no quorum    │ or UPGRADE           │
//	   │                             │                      │
//	   │ cancelled, or refused       │ unused, or expired   │ unused, or expired
//	   ▼                             │                      │
//	leaving ◄────────────────────────┴──────────────────────┘
//	   │ sends DROP
//	   ▼ all have dropped it
//	 gone
//
// The files, in the order in which to read them:
//
//   - table.go, request.go and entry.go have the state, and event.go what callers are told.
//   - sharing.go has which entry serves a request, and when.
//   - waiting.go, holding.go and leaving.go have the rules of those phases.
//   - progress.go has what an entry says to one node, and makes of its statuses.
//   - yield.go has how a contested grant is yielded.
//   - session.go has how entries are kept alive, and hear of what happens to them.
//   - poll.go has the heartbeats that make up for lost pushes, and for expiries, which push nothing.
//   - dispatch.go builds the batches, and pipeline.go takes the replies.
//   - shutdown.go has the group's end.
//   - snapshot.go is not on the path of Lock. It merges the nodes' queues, for Inspect and Revoke.
package lock
