package main

const (
	markerLua = "internal/store/lua/marker.lua"
	trustGo   = "internal/trust/trust.go"
)

func trustMutants() []mutant {
	return []mutant{
		{"trust: a new incarnation sits out a lease", []edit{
			{trustGo, "s.Since.Add(p.Lease)", "s.Since"},
		}, "internal/trust", []string{"TestG5SitOutLastsTheNamespacesLease"}},
		{"trust: a node that sits out counts for no lock", []edit{
			{"rwlock/lane.go", "a.Standing.Distrust[link.Locks]", "nil"},
		}, "rwlock", []string{"TestRuleNodeThatSitsOutGrantsNothing"}},
		{"trust: founding takes two passes", []edit{
			{trustGo, "p.founders(sights, steady)", "p.founders(sights, len(sights) == p.Nodes)"},
		}, "internal/trust", []string{"TestG5FoundingTakesTwoPasses"}},
		{"trust: a restart from a snapshot is noticed", []edit{
			{markerLua, "sub(marker, 3, 42) ~= replid", "false"},
		}, "internal/store", []string{"TestLossStartsAnIncarnation"}},
		{"trust: an evicted set is noticed", []edit{
			{"internal/store/lua/record.lua", "if whole then return r end", "if true then return r end"},
		}, "internal/store", []string{"TestLossStartsAnIncarnation"}},
		{"trust: a late Mark does nothing", []edit{
			{"internal/store/lua/upkeep.lua", "if marker == old then", "if true then"},
		}, "internal/store", []string{"TestLossStartsAnIncarnation"}},
		{"trust: a node that sits out pushes no grant", []edit{
			{queueLua, " and readyAt > 0 and readyAt <= micros", ""},
		}, "internal/store", []string{"TestNodeThatSitsOutPushesNothing"}},
	}
}
