package main

import "slices"

// scriptMutants lack a rule that the nodes keep, in Lua, or one about which replies count.
var scriptMutants = slices.Concat(batchMutants, voteMutants, queueMutants, recordMutants)

var batchMutants = []mutant{
	{
		id:         "batch/late-is-refused",
		rule:       "A node refuses a batch that is not its group's newest.",
		edits:      []edit{never()},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:    "batch/early-is-refused",
		rule:  "A node runs a batch of a pipeline only after the one before it.",
		edits: []edit{never()},
	},
	{
		id:    "pipeline/alone-after-a-failure",
		rule:  "After a failure, a batch goes alone.",
		edits: []edit{never()},
	},
	{
		id:    "pipeline/hooks-must-agree",
		rule:  "A borrowed client gets pipelines only if their keys arrive as those of single commands do.",
		edits: []edit{never()},
	},
	{
		id:    "overload/begun-work-goes-first",
		rule:  "Work that has begun goes before new names.",
		edits: []edit{never()},
	},
	{
		id:    "overload/overdue-goes-last",
		rule:  "A new name whose callers have waited long goes last.",
		edits: []edit{always()},
	},
	{
		id:    "batch/failed-call-pushes-nothing",
		rule:  "What a call has failed to store is not pushed.",
		edits: []edit{skip()},
	},
	{
		id:         "marker/notices-restart",
		rule:       "A restart from a snapshot starts an incarnation.",
		edits:      []edit{never()},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:    "marker/notices-rollback",
		rule:  "A node that has forgotten a batch starts an incarnation.",
		edits: []edit{never()},
	},
	{
		id:    "marker/notices-eviction",
		rule:  "A node that has lost a set starts an incarnation.",
		edits: []edit{always()},
	},
	{
		id:         "marker/late-mark-does-nothing",
		rule:       "A marker is replaced only if it has not changed meanwhile.",
		edits:      []edit{never()},
		properties: []string{"bare-majority"},
	},
	{
		id:    "server/id-is-believed-only-if-known",
		rule:  "A replication id is believed only of a server that is known to change it.",
		edits: []edit{never()},
	},
	{
		id:    "server/scripts-must-be-atomic",
		rule:  "A server whose scripts are not atomic is refused.",
		edits: []edit{never()},
	},
	{
		id:    "maintenance/progress-is-kept",
		rule:  "A node keeps the progress of its catch-up.",
		edits: []edit{skip()},
	},
}

var voteMutants = []mutant{
	{
		id:         "quarantine/no-vote",
		rule:       "A node in quarantine does not count.",
		edits:      []edit{replace("return ...", "return nil")},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:         "quarantine/no-push",
		rule:       "A node in quarantine pushes no grant.",
		edits:      []edit{never()},
		properties: []string{"bare-majority"},
	},
	{
		id:         "quorum/reply-counts-for-a-lease",
		rule:       "A reply counts only for a lease.",
		edits:      []edit{always()},
		properties: []string{"latch-races"},
	},
}

var queueMutants = []mutant{
	{
		id:   "queue/conflicts-with-every-grant",
		rule: "A grant is checked against all granted entries, also those behind it.",
		edits: []edit{
			replace("stuck or writing or (writes and grants > 0)", "stuck or firstWriter or (writes and first)").
				using("local first, firstWriter"),
		},
		properties: []string{"bare-majority", "contention"},
		vital:      true,
	},
	{
		id:         "queue/hand-over-yields-to-holders",
		rule:       "A hand-off does not pass a holder.",
		edits:      []edit{never()},
		properties: []string{"contention"},
	},
	{
		id:         "queue/hold-never-raises-mode",
		rule:       "HOLD never raises a granted mode.",
		edits:      []edit{replace("if command.mode == go.READ then entry.mode = go.READ end", "entry.mode = command.mode")},
		properties: []string{"contention"},
	},
	{
		id:         "queue/upgrade-needs-sole-holder",
		rule:       "A node upgrades only its sole holder.",
		edits:      []edit{replace("grants == 1", "grants >= 1")},
		properties: []string{"contention", "bare-majority"},
		vital:      true,
	},
	{
		id:         "revocation/keeps-grant",
		rule:       "A revoked entry keeps its grant until its lease has run out.",
		edits:      []edit{replace("entry.expiry = expiry", "expiry = 0")},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:         "revocation/is-not-renewed",
		rule:       "A revoked entry is not renewed.",
		edits:      []edit{never()},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:         "token/follows-node-time",
		rule:       "A token is at least the node's time.",
		edits:      []edit{always()},
		properties: []string{"bare-majority"},
		vital:      true,
	},
}

var recordMutants = []mutant{
	{
		id:   "record/arrival-counts-once",
		rule: "A repeated arrival counts once.",
		edits: []edit{
			replace("if size + extra < limit and ... then", "if size + extra < limit then").at("add"),
			never().at("check"),
		},
		properties: []string{"latch-races"},
		vital:      true,
	},
	{
		id:         "record/arrival-needs-same-expected-ids",
		rule:       "A node takes an arrival only under the same expected ids.",
		edits:      []edit{dropClause(2)},
		properties: []string{"rival-creators"},
		vital:      true,
	},
	{
		id:         "record/accept-needs-arrivals",
		rule:       "A node accepts a header only if it has its arrivals.",
		edits:      []edit{dropClause(1)},
		properties: []string{"latch-races"},
	},
	{
		id:         "record/forget-raises-minimum-promise",
		rule:       "Forgetting a record raises the minimum promise.",
		edits:      []edit{skip()},
		properties: []string{"expiry"},
	},
}
