package membership

import (
	"context"
	"sync"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// findOldClients searches those of a probe's nodes that have format 1, and returns
// what it has found on each, or nil. A node whose search fails has failed the probe.
func (m *Membership) findOldClients(ctx context.Context, replies []quorum.Reply[bool]) map[int]*script.OldClient {
	upgraded := quorum.Count(replies, func(r *quorum.Reply[bool]) bool { return isOwnNode(r) && !r.State.Marker.OldFormat })
	if upgraded >= quorum.Majority(len(m.group.Nodes)) {
		return nil // the others follow, whoever uses them
	}

	found := make([]*script.OldClient, len(replies))
	var searches sync.WaitGroup
	for i := range replies {
		reply := &replies[i]
		if isOwnNode(reply) && reply.State.Marker.OldFormat {
			searches.Go(func() { found[i], reply.Err = m.findOldClient(ctx, reply.Node) })
		}
	}
	searches.Wait()

	byNode := map[int]*script.OldClient{}
	for i, reply := range replies {
		byNode[reply.Node] = found[i]
	}
	return byNode
}

func isOwnNode(reply *quorum.Reply[bool]) bool { return reply.Err == nil && !reply.State.Foreign }

// findOldClient returns nil if the node has seen none for a lease. It waits for one that
// may seem to run only because the node has rounded the time of its last batch.
func (m *Membership) findOldClient(ctx context.Context, node int) (*script.OldClient, error) {
	var cursor script.Cursor
	mayWait := script.OldClientRounding
	for {
		reply, err := quorum.AskNode(ctx, m.group, node, script.FindOldClient(cursor))
		if err != nil {
			return nil, err
		}
		page := reply.Value
		// Rule: upgrade/searches-every-page
		isLastPage := page.Next == ""
		switch {
		case page.Found == nil && isLastPage:
			return nil, nil //nolint:nilnil // there is none
		case page.Found == nil:
			cursor = page.Next
		case page.Found.ExpiresIn > mayWait:
			return page.Found, nil
		default:
			mayWait -= page.Found.ExpiresIn
			if err := clock.Sleep(ctx, page.Found.ExpiresIn); err != nil {
				return nil, err
			}
		}
	}
}
