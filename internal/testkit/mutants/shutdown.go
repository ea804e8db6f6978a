package main

// shutdownMutants lack a rule of Group.Shutdown.
var shutdownMutants = []mutant{
	{
		id:         "shutdown/waits-for-holders",
		rule:       "Shutdown closes the group only once its holders have unlocked.",
		edits:      []edit{skip()},
		properties: []string{"shutdown"},
		vital:      true,
	},
}
