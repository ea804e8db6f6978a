package main

import "slices"

// scriptMutants lack a rule that the nodes keep, in Lua, or one about which replies count.
var scriptMutants = slices.Concat(batchMutants, voteMutants, recordMutants)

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
		id:   "batch/failed-call-pushes-nothing",
		rule: "What a call has failed to store is not pushed.",
		edits: []edit{
			replace("if not ok then",
				"if not ok and call.notified then require('lock.notifications').push(call) end if not ok then").
				using("if call.notified then require('lock.notifications').push(call) end"),
		},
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
