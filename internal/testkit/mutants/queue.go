package main

// queueMutants lack a rule that a node keeps for a lock, in Lua.
var queueMutants = []mutant{
	{
		id:         "queue/writer-is-alone",
		rule:       "A waiter is not granted beside a grant that it conflicts with.",
		edits:      []edit{never()},
		properties: []string{"contention"},
		vital:      true,
	},
	{
		id:         "queue/live-grant-stays",
		rule:       "A grant that is in the way is removed only if it is dead.",
		edits:      []edit{never()},
		properties: []string{"contention"},
		vital:      true,
	},
	{
		id:         "queue/conflicts-with-every-grant",
		rule:       "A grant is checked against all granted entries, also those in the index.",
		edits:      []edit{replace("queue.front = pullGrant(queue)", "queue.front = false")},
		properties: []string{"contention", "sharing"},
		vital:      true,
	},
	{
		id:         "queue/hold-never-raises-mode",
		rule:       "HOLD never raises a granted mode.",
		edits:      []edit{never()},
		properties: []string{"contention"},
	},
	{
		id:         "queue/upgrade-needs-sole-holder",
		rule:       "A node upgrades only its sole holder.",
		edits:      []edit{always()},
		properties: []string{"contention", "bare-majority"},
		vital:      true,
	},
	{
		id:         "queue/older-waiter-contests",
		rule:       "A waiter's grant is contested by an older waiter.",
		edits:      []edit{never()},
		properties: []string{"contention"},
	},
	{
		id:         "queue/grant-is-told-it-is-wanted",
		rule:       "A grant that is in the way is told so.",
		edits:      []edit{never()},
		properties: []string{"sharing"},
	},
	{
		id:         "queue/lingering-is-no-blocker",
		rule:       "A grant that may only linger is not named as a blocker.",
		edits:      []edit{dropClause(2)},
		properties: []string{"sharing"},
	},
	{
		id:    "queue/double-is-not-kept-alive",
		rule:  "An entry takes no double into another session.",
		edits: []edit{never()},
	},
	{
		id:    "queue/notices-eviction",
		rule:  "A node that has lost the index starts an incarnation.",
		edits: []edit{never()},
	},
	{
		id:    "queue/half-written-is-lost",
		rule:  "A call that fails after a write to the index starts an incarnation.",
		edits: []edit{never()},
	},
	{
		id:         "revocation/leaves-a-tombstone",
		rule:       "A revocation leaves a tombstone, even on a node without the entry.",
		edits:      []edit{skip()},
		properties: []string{"bare-majority"},
	},
	{
		id:         "revocation/is-in-the-inbox",
		rule:       "A revocation goes into the holder's inbox.",
		edits:      []edit{never()},
		properties: []string{"bare-majority"},
	},
	{
		id:   "revocation/keeps-grant",
		rule: "A revoked entry keeps its grant until its lease has run out.",
		edits: []edit{
			replace("queues.notify(queue, entry, go.REVOKED)",
				"queues.notify(queue, entry, go.REVOKED) queues.remove(queue, entry)").
				using("if earlier then queues.remove(queue, earlier) end"),
		},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:         "revocation/is-not-renewed",
		rule:       "A tombstone refuses the commands of its entry.",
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
