package main

// sessionMutants lack a rule of the sessions that keep entries alive, in Go or in Lua.
var sessionMutants = []mutant{
	{
		id:         "session/expires",
		rule:       "A session ends after its ttl.",
		edits:      []edit{dropClause(2)},
		properties: []string{"lock"},
	},
	{
		id:         "session/ends-with-its-incarnation",
		rule:       "A session ends with its incarnation.",
		edits:      []edit{always()},
		properties: []string{"long-hold"},
		vital:      true,
	},
	{
		id:         "session/is-not-revived",
		rule:       "A node does not renew a session that has ended.",
		edits:      []edit{dropClause(2)},
		properties: []string{"long-hold"},
		vital:      true,
	},
	{
		id:         "session/expired-runs-nothing",
		rule:       "A batch with an expired session runs no command.",
		edits:      []edit{always()},
		properties: []string{"long-hold"},
	},
	{
		id:         "session/reply-has-the-inbox",
		rule:       "A reply has the pages that are not acknowledged.",
		edits:      []edit{never()},
		properties: []string{"bare-majority"},
	},
	{
		id:         "session/opens-once",
		rule:       "A session that is open is only renewed.",
		edits:      []edit{always()},
		properties: []string{"long-hold"},
		vital:      true,
	},
	{
		id:         "session/ends-when-opening-fails",
		rule:       "A group gives up a session whose opening has no reply.",
		edits:      []edit{never()},
		properties: []string{"long-hold"},
	},
	{
		id:         "session/ends-when-expired",
		rule:       "A group gives up a session that the node says has expired.",
		edits:      []edit{dropClause(2)},
		properties: []string{"long-hold"},
		vital:      true,
	},
	{
		id:         "session/ends-when-unanswered",
		rule:       "A group gives up a session that is unanswered for its ttl.",
		edits:      []edit{never()},
		properties: []string{"long-hold"},
	},
	{
		id:         "session/renews-only-its-own-grants",
		rule:       "A heartbeat renews only grants that were made in its session.",
		edits:      []edit{skip()},
		properties: []string{"long-hold"},
		vital:      true,
	},
	{
		id:   "session/renewal-must-count",
		rule: "A reply that does not count renews nothing.",
		edits: []edit{
			replace("if vote == nil { return }", "if vote == nil { vote = &quorum.Vote{} }").
				using("vote *quorum.Vote,"),
		},
	},
	{
		id:    "session/part-of-inbox-renews-nothing",
		rule:  "A reply renews nothing unless it has the whole inbox.",
		edits: []edit{never()},
	},
	{
		id:         "session/pages-are-taken-in-order",
		rule:       "The pages of an inbox are taken in order.",
		edits:      []edit{replace("number != s.pages+1", "number <= s.pages")},
		properties: []string{"bare-majority"},
	},
	{
		id:    "session/close-wakes-waiters",
		rule:  "Close goes on while a majority takes DROPs that may wake a waiter.",
		edits: []edit{skip()},
	},
	{
		id:    "session/drop-is-repeated-while-it-lasts",
		rule:  "A DROP is repeated for as long as its session lasts.",
		edits: []edit{never()},
	},
}

// sharingMutants lack a rule about which requests one entry may serve.
var sharingMutants = []mutant{
	{
		id:         "sharing/writer-is-alone",
		rule:       "An entry serves one writer at a time.",
		edits:      []edit{always()},
		properties: []string{"sharing"},
		vital:      true,
	},
	{
		id:         "sharing/needs-same-mode",
		rule:       "An entry serves only requests of its mode.",
		edits:      []edit{dropClause(3)},
		properties: []string{"sharing"},
		vital:      true,
	},
	{
		id:         "upgrade/needs-sole-lease",
		rule:       "An upgrade needs to be its entry's only lease.",
		edits:      []edit{never()},
		properties: []string{"sharing"},
		vital:      true,
	},
	{
		id:         "sharing/stops-when-wanted",
		rule:       "An entry that is wanted is not shared.",
		edits:      []edit{always()},
		properties: []string{"sharing", "order"},
	},
	{
		id:    "sharing/needs-pushes",
		rule:  "A group that gets no pushes shares nothing.",
		edits: []edit{dropClause(1)},
	},
	{
		id:         "sharing/passes-no-local-waiter",
		rule:       "A request waits behind those of its group that are queued.",
		edits:      []edit{dropClause(1)},
		properties: []string{"order"},
	},
	{
		id:         "sharing/writer-is-not-hidden",
		rule:       "Readers with a writer behind them do not wait for another's entry.",
		edits:      []edit{never()},
		properties: []string{"order"},
	},
}
