package main

// recipeMutants lack a rule of DoAll, the semaphore or the election.
var recipeMutants = []mutant{
	{
		id:         "doall/one-order",
		rule:       "DoAll takes its locks in the order of their names.",
		edits:      []edit{skip()},
		properties: []string{"doall"},
	},
	{
		id:         "semaphore/nobody-passes-the-queue",
		rule:       "A newcomer keeps a free permit only if nobody is in the queue.",
		edits:      []edit{never()},
		properties: []string{"semaphore"},
	},
	{
		id:         "value/ends-with-its-entry",
		rule:       "A value counts only while its entry is alive.",
		edits:      []edit{always()},
		properties: []string{"election"},
	},
	{
		id:         "value/entry-is-not-passed-on",
		rule:       "An entry with a value does not pass to the next writer of its group.",
		edits:      []edit{skip()},
		properties: []string{"election"},
	},
	{
		id:         "value/majority-overrules",
		rule:       "A value does not count if a majority lacks its entry.",
		edits:      []edit{never()},
		properties: []string{"election"},
	},
	{
		id:         "value/is-stored-again",
		rule:       "A value is stored again while its lease lasts.",
		edits:      []edit{skip()},
		properties: []string{"election"},
	},
	{
		id:         "value/watchers-are-woken",
		rule:       "A writer that has published revokes the leases of the watchers.",
		edits:      []edit{skip()},
		properties: []string{"election"},
	},
}
