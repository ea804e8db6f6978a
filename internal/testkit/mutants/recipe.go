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
}
