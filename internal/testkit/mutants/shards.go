package main

// shardMutants lack a rule about nodes that are slots of one Cluster.
var shardMutants = []mutant{
	{
		id:         "shards/each-has-its-own-names",
		rule:       "Each shard has keys and channels of its own.",
		edits:      []edit{never()},
		properties: []string{"shards"},
	},
	{
		// It has no search, in which each schedule that fails takes minutes.
		id:    "shards/incarnation-names-its-node",
		rule:  "The name of an incarnation tells apart the shards on one primary.",
		edits: []edit{never()},
	},
	{
		id:    "shards/start-on-separate-primaries",
		rule:  "Shards that share a primary do not start a namespace.",
		edits: []edit{never()},
	},
	{
		id:         "shards/first-is-shared-by-all-counts",
		rule:       "The first shard has the namespace's own keys, whatever their number.",
		edits:      []edit{never()},
		properties: []string{"rival-shards"},
		vital:      true,
	},
	{
		id:         "shards/first-fixes-their-number",
		rule:       "The other shards start only once the first has their number on record.",
		edits:      []edit{always().at("plan"), never().at("join")},
		properties: []string{"rival-shards"},
		vital:      true,
	},
	{
		id:    "shards/first-is-taken-back",
		rule:  "A wiped first shard is taken back from another number before it grants.",
		edits: []edit{never()},
	},
	{
		id:    "shards/none-counts-against-the-first",
		rule:  "No shard counts while the first serves another number.",
		edits: []edit{never()},
	},
	{
		id:    "shards/retired-slot-rejoins",
		rule:  "A slot that shows a retired incarnation starts a new one.",
		edits: []edit{never()},
	},
	{
		id:    "marker/notices-half-done-call",
		rule:  "A call that a moving slot has cut short starts an incarnation.",
		edits: []edit{never()},
	},
}
