package main

// lockMutants lack a rule of the lock, its leases or its fencing tokens.
var lockMutants = []mutant{
	{
		id:         "lock/status-is-for-its-command",
		rule:       "A status counts only for the command that it answers.",
		edits:      []edit{always()},
		properties: []string{"bare-majority", "contention"},
		vital:      true,
	},
	{
		id:         "lock/yield-forgets-grant",
		rule:       "Sending WAIT forgets the grant.",
		edits:      []edit{never()},
		properties: []string{"contention"},
		vital:      true,
	},
	{
		id:   "lock/resend-drop",
		rule: "A DROP that has no reply is sent again.",
		edits: []edit{
			replace("p.nextSendAt = now", "if sent.kind != queue.Drop { p.nextSendAt = now }").
				using("if sent.kind == queue.Drop { p.mayExist = false"),
		},
		properties: []string{"contention"},
	},
	{
		id:         "lock/join-only-if-absent",
		rule:       "JOIN is sent only to a node that certainly lacks the entry.",
		edits:      []edit{dropClause(2)},
		properties: []string{"contention"},
	},
	{
		id:         "lock/try-needs-same-blocker",
		rule:       "A try fails only if a majority names the same blocker.",
		edits:      []edit{replace("return p.blocker == wanted", `return p.blocker != ""`)},
		properties: []string{"contention"},
	},
	{
		id:         "lock/tickets-from-node-clocks",
		rule:       "Tickets come from the nodes' clocks.",
		edits:      []edit{replace("d.group.NodeTime(now)", "d.group.NodeTime(now) - d.group.NodeTime(0)")},
		properties: []string{"contention"},
	},
	{
		id:         "lock/step-aside-without-quorum",
		rule:       "A waiter without a majority leaves the queues.",
		edits:      []edit{always()},
		properties: []string{"bare-majority"},
	},
	{
		id:         "lock/drift-margin",
		rule:       "A lease ends early by the margin for drift.",
		edits:      []edit{replace("forDrift := ttl / 50", "forDrift := ttl * 0")},
		properties: []string{"bare-majority-30s"},
		vital:      true,
	},
	{
		id:         "lock/grant-counts-from-sending",
		rule:       "A grant counts from when it was asked for.",
		edits:      []edit{replace("= t.pipelines[s.node].batch.SentAt", "= now").using("isLate := now >= s.end()")},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:         "lock/reply-must-count",
		rule:       "The lock takes no grant from a reply that does not count.",
		edits:      []edit{replace("cause := cmp.Or(...)", "cause := cmp.Or(...); cause = nil")},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:         "token/stored-before-returned",
		rule:       "A token is stored before it is returned.",
		edits:      []edit{replace("store := queue.RaiseToken(token)", "store := queue.RaiseToken(0)")},
		properties: []string{"contention"},
		vital:      true,
	},
	{
		id:         "token/above-highest-of-majority",
		rule:       "A token is above the highest of a majority.",
		edits:      []edit{replace("token = max(token, reply.Value+1)", "token = reply.Value + 1")},
		properties: []string{"contention"},
		vital:      true,
	},
	{
		id:   "upgrade/needs-majority",
		rule: "An upgrade needs grants to write from a majority.",
		edits: []edit{
			replace(
				"if e.mayEnter(queue.Write, now) {",
				"granted := false; for _, q := range e.progress { "+
					"granted = granted || q.writeGrantedAt != 0 }; if granted {",
			).using("range e.progress { refused := p.acknowledged == e.version && p.writeGrantedAt == 0").at("enter"),
			replace("end := e.grantedUntil(e.mode)", "end := e.grantedUntil('r')").at("end"),
		},
		properties: []string{"contention", "bare-majority"},
		vital:      true,
	},
	{
		id:         "upgrade/read-grant-is-no-write-grant",
		rule:       "A grant to read is none to write.",
		edits:      []edit{always()},
		properties: []string{"contention", "bare-majority"},
		vital:      true,
	},
	{
		id:         "revocation/majority-refuses",
		rule:       "A revocation succeeds only once a majority refuses the entry.",
		edits:      []edit{replace("err != nil {", "err != nil && false {")},
		properties: []string{"bare-majority"},
		vital:      true,
	},
	{
		id:         "inspect/one-writer-at-most",
		rule:       "Inspect shows no writer beside another holder.",
		edits:      []edit{always()},
		properties: []string{"bare-majority", "contention"},
		vital:      true,
	},
}
