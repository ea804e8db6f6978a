package main

const (
	queueLua = "internal/store/lua/queue.lua"
	claimGo  = "rwlock/claim.go"
	peerGo   = "rwlock/peer.go"
)

func lockMutants() []mutant {
	onNode := func(rule, test string, edits ...edit) mutant {
		return mutant{"lock: " + rule, edits, "internal/store", []string{test}}
	}
	inClient := func(rule, test string, edits ...edit) mutant {
		return mutant{"lock: " + rule, edits, "rwlock", []string{test}}
	}
	return []mutant{
		onNode("check against every granted entry", "TestOlderTicketWaitsForAGrantBehindIt",
			edit{queueLua, "blocked or writing or e.mode == 'w' and granted > 0", "blocked or firstWriter or e.mode == 'w' and first"}),
		onNode("a hand-over does not pass a holder", "TestHandOverFollowsTheQueuesRules",
			edit{queueLua, " and not find(text, 'p', 1, true)", ""}),
		onNode("refuse old batches", "TestLateBatchIsRefused",
			edit{markerLua, "if lastBatch and seq < ", "if false and seq < "}),
		onNode("HOLD never raises a granted mode", "TestLockQueuesFollowTheModel",
			edit{queueLua, "if order.mode == 'r' then e.mode = 'r' end", "e.mode = order.mode"}),
		inClient("a status counts only for its own request", "TestRulePushCountsOnlyForItsOwnRequest",
			edit{peerGo, "c.seats[node].stamp == notice.Stamp", "true"}),
		inClient("sending WAIT forgets the grant", "TestL1WaiterForgetsAGrantAsSoonAsItYieldsIt",
			edit{claimGo, "verb == store.Wait || verb == store.Drop", "verb == store.Drop"}),
		inClient("resend DROP", "TestRuleLostReleaseIsSentAgain",
			edit{peerGo, "s.askAt = now\n\t\tif unsent {", "if s.verb != store.Drop {\n\t\t\ts.askAt = now\n\t\t}\n\t\tif unsent {"}),
		inClient("a try fails only on the same blocker", "TestRuleTryFailsOnlyOnTheSameBlocker",
			edit{claimGo, "s.blocker == blocker", `s.blocker != ""`}),
		inClient("tickets come from the nodes' clocks", "TestRuleTicketsComeFromTheNodesClocks",
			edit{"rwlock/messages.go", "c.group.NodeTime(now)", "clock.NodeTime(now / 1000)"}),
		inClient("leave the queue without a majority", "TestL4WaiterWithoutAMajorityBlocksNobody",
			edit{claimGo, "(reachable || c.try)", "true"}),
		inClient("a lease ends early by the drift margin", "TestRuleLeaseEndsBeforeAFastNodeLetsItGo",
			edit{claimGo, "return term/50 + ", "return "}),
	}
}
