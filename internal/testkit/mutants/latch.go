package main

// latchMutants lack a rule of the latch, its scheduler or its register.
var latchMutants = []mutant{
	{
		id:         "latch/failed-count-down-keeps-its-bundle",
		rule:       "A failed count-down keeps its bundle.",
		edits:      []edit{never()},
		properties: []string{"latch-races"},
		vital:      true,
	},
	{
		id:         "latch/no-bundle-in-an-outage",
		rule:       "No bundle is made while a majority is unavailable.",
		edits:      []edit{never()},
		properties: []string{"history"},
	},
	{
		id:         "latch/majority-must-notify",
		rule:       "Notifications open a round only if a majority has sent them.",
		edits:      []edit{replace("if votes >= ... {", "if votes >= 1 {")},
		properties: []string{"latch-races"},
		vital:      true,
	},
	{
		id:    "latch/notification-must-count",
		rule:  "A notification is a vote only if its node counts.",
		edits: []edit{dropClause(2)},
	},
	{
		id:    "latch/poll-covers-new-watches",
		rule:  "A latch that came too late for a poll to name it is read afterwards.",
		edits: []edit{never()},
	},
	{
		id:         "watch/read-watches",
		rule:       "A read of a running latch watches it.",
		properties: []string{"waking"},
		edits:      []edit{never()},
	},
	{
		id:         "watch/accept-watches",
		rule:       "A group watches the round that it starts.",
		properties: []string{"waking"},
		edits:      []edit{never()},
	},
	{
		id:    "watch/notifications-are-paged",
		rule:  "A batch notifies a bounded number of watchers.",
		edits: []edit{replace("math.max(room,", "math.max(room, 5000,")},
	},
	{
		id:    "watch/rest-is-relayed",
		rule:  "Watchers that a batch leaves out are notified by a relay.",
		edits: []edit{never()},
	},
	{
		id:    "latch/first-result-stays",
		rule:  "Only a running round takes a result.",
		edits: []edit{never()},
	},
	{
		id:    "latch/result-expires",
		rule:  "A latch is deleted once its result has had its time, however much it is used.",
		edits: []edit{never()},
	},
	{
		id:         "once/runner-reads-the-round",
		rule:       "Whoever gets the lock reads the latch before it runs the function.",
		edits:      []edit{replace("info.Open || info.Err != nil", "info.Open && info.Err != nil")},
		properties: []string{"once"},
	},
	{
		id:         "latch/arrival-needs-settled-majority",
		rule:       "An arrival counts only on a settled majority.",
		edits:      []edit{replace("Settled(r, ballot)", "r.Accepted == ballot").using("ballot := candidate.Value.Accepted")},
		properties: []string{"latch-races"},
		vital:      true,
	},
	{
		id:   "latch/write-back-needs-settled-majority",
		rule: "A write-back counts only on a settled majority.",
		edits: []edit{
			replace("return Settled(r, b) && ...", "return r.Accepted == b").using("merged.Accepted, &merged.Header, old)"),
		},
		properties: []string{"latch-races"},
	},
	{
		id:         "latch/read-writes-header-back",
		rule:       "Reads write the header back.",
		edits:      []edit{never()},
		properties: []string{"latch-races"},
	},
	{
		id:         "latch/read-writes-arrivals-back",
		rule:       "Reads write arrivals back.",
		edits:      []edit{never(), replace("elements, true)", "elements, false)").at("fill")},
		properties: []string{"latch-races"},
	},
	{
		id:   "latch/ballot-carries-arrivals",
		rule: "A ballot carries the arrivals.",
		edits: []edit{
			replace("old, err := c.readRepair(..., replies)", "old, err := c.readRepair(..., replies[:1]); old.source = View{}.source").
				using("return View{}, err").
				using("v.source.accepted = accepted(q)"),
		},
		properties: []string{"latch-races"},
	},
	{
		id:         "latch/wait-for-a-promise",
		rule:       "A client gives way to another's promise.",
		edits:      []edit{always()},
		properties: []string{"latch-races"},
	},
	{
		id:         "latch/wait-for-a-promise-once",
		rule:       "A client gives way to one promise only once.",
		edits:      []edit{never()},
		properties: []string{"latch-races"},
	},
	{
		id:         "latch/expiry-takes-a-ballot",
		rule:       "Expiry takes a ballot.",
		edits:      []edit{always()},
		properties: []string{"expiry"},
	},
	{
		id:   "latch/each-attempt-picks-a-generation",
		rule: "Each attempt to create draws a new generation.",
		edits: []edit{
			replace("return func(", "drawn := random(); random = func() uint64 { return drawn }; return func(").
				using("random func() uint64"),
		},
		properties: []string{"expiry"},
	},
}
