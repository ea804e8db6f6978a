package main

// upgradeMutants lack a rule of the upgrade from format 1.
var upgradeMutants = []mutant{
	{
		id:    "upgrade/waits-for-old-clients",
		rule:  "No marker is written while a node shows an old client.",
		edits: []edit{never()},
	},
	{
		id:    "upgrade/empty-node-starts-old",
		rule:  "An empty node starts in format 1, unless the sender has seen it upgraded.",
		edits: []edit{always()},
	},
	{
		id:    "upgrade/takes-a-majority-that-would-know",
		rule:  "A node that has just lost data does not show that the old clients are gone.",
		edits: []edit{always()},
	},
	{
		id:    "upgrade/majority-is-final",
		rule:  "Once a majority is upgraded, an old client on another node stops nothing.",
		edits: []edit{never()},
	},
	{
		id:    "upgrade/yields-to-a-latecomer",
		rule:  "A node refuses the upgrade if an old client has come since the search.",
		edits: []edit{never()},
	},
	{
		id:    "upgrade/waits-out-old-grants",
		rule:  "A node that cannot rule out an old client is in quarantine after its upgrade.",
		edits: []edit{never()},
	},
	{
		id:    "upgrade/searches-every-page",
		rule:  "The search for old clients covers the whole hash.",
		edits: []edit{always()},
	},
	{
		id:    "upgrade/old-format-counts-for-no-lock",
		rule:  "A node of format 1 counts for no lock.",
		edits: []edit{never()},
	},
}
