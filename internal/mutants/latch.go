package main

const (
	latchLua   = "internal/store/lua/latch.lua"
	registerGo = "internal/register/register.go"
	mergeGo    = "internal/register/merge.go"
	upkeepGo   = "internal/register/upkeep.go"
)

func latchMutants() []mutant {
	latch := func(rule, test string, edits ...edit) mutant {
		return mutant{"latch: " + rule, edits, "internal/register", []string{test}}
	}
	noWriteBack := edit{mergeGo, "case !agreed:", "case false:"}
	return []mutant{
		latch("an arrival counts only on a settled majority", "TestRuleArrivalNeedsASettledMajority",
			edit{registerGo, "settled(r, candidate.Value.Accepted)", "r.Accepted == candidate.Value.Accepted"}),
		latch("a write-back counts only on a settled majority", "TestRuleWriteBackNeedsASettledMajority",
			edit{registerGo, "settled(r, b) && !r.Refused", "r.Accepted == b"}),
		{"latch: a failed count-down keeps its bundle", []edit{
			{"latch/change.go", "append(l.unsettled, a)", "append(l.unsettled, new(arrival))"},
		}, "latch", []string{"TestA4FailedCountDownsOfOneBundleCountOnceEach"}},
		{"latch: no bundle is made in an outage", []edit{
			{"latch/arrivals.go", "size > 1 && c.away() != nil", "false"},
		}, "latch", []string{"TestG2CountDownGivenUpInAnOutageIsNotSentWithOthers"}},
		latch("reads write the header back", "TestRuleReadWritesTheHeaderBack", noWriteBack),
		latch("reads write arrivals back", "TestRuleReadWritesArrivalsBack", noWriteBack,
			edit{"internal/register/sets.go", "&replicas[j], members, true)", "&replicas[j], members, false)"}),
		latch("a ballot carries the ids", "TestRuleBallotCarriesTheArrivals",
			edit{registerGo, "old, err := c.unite(ctx, name, &m, replies)\n\tif err != nil {\n\t\treturn View{}, err\n\t}\n\treturn c.accept(",
				"old, err := c.unite(ctx, name, &m, []reply{{Value: &store.Record{}, Standing: &link.Standing{}}})\n\treturn c.accept("}),
		latch("a node accepts only if it has the ids", "TestRuleWriteBackNeedsASettledMajority",
			edit{latchLua, " or not hasArrivals", ""}),
		latch("wait for a promise", "TestRuleRivalWaitsForAPromise",
			edit{mergeGo, "m.Promised != waitedFor", "false"}),
		latch("wait for a promise only once", "TestRuleDeadClientIsWaitedForOnce",
			edit{mergeGo, "m.Promised != waitedFor", "true"}),
		latch("expiry takes a ballot", "TestRuleExpiryTakesABallot",
			edit{mergeGo, "m.Accepted == store.Ballot{} && !wanted.Exists()", "!wanted.Exists()"}),
		latch("each attempt to create picks a new life", "TestRuleEachAttemptToCreatePicksALife",
			edit{"internal/register/view.go", "random func() uint64) Edit {", "random func() uint64) Edit {\n\tlife := random()"},
			edit{"internal/register/view.go", "random() | 1", "life | 1"}),
		latch("Forget needs all nodes", "TestRuleForgetNeedsAllNodes",
			edit{upkeepGo, "r.Err != nil || !settled(r.Value, b)", "r.Err == nil && !settled(r.Value, b)"}),
		latch("Forget leaves a floor", "TestRuleForgetLeavesAFloor",
			edit{latchLua, "requests.floor(above)", ""}),
		latch("catch-up waits for a lease", "TestRuleCatchUpWaitsForALease",
			edit{"node/keeper.go", "if s.ReadyAt > s.Now {", "if s.CaughtUp && s.ReadyAt > s.Now {"},
			edit{"node/keeper.go", "s.Ready(s.Now) && !s.CaughtUp", "!s.CaughtUp"},
			edit{"node/standing.go", "latches = locks", "if !m.CaughtUp {\n\t\t\tlatches = locks\n\t\t}"}),
		latch("a reply counts only for a lease", "TestRuleCatchUpWaitsForALease",
			edit{"internal/link/majority.go", " && elapsed < g.Lease*98/100", ""}),
		latch("catch-up runs a ballot, not a read", "TestRuleCatchUpRunsABallot",
			edit{upkeepGo, "\t\tv, err := c.propose(ctx, name, Keep)", "v, err := c.Apply(ctx, name, Change{Edit: Keep})"}),
		latch("catch-up covers the floor", "TestRuleCatchUpCoversTheFloor",
			edit{upkeepGo, "node, store.Floor(highest.Value)", "highest.Node, store.Floor(highest.Value)"}),
		latch("catch-up covers the node's own names", "TestRuleCatchUpCoversTheNodesOwnNames",
			edit{upkeepGo, "slices.AppendSeq(listed, maps.Keys(own))", "listed\n\t_ = maps.Keys(own)"}),
	}
}
