package node

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/store"
)

// quiet is how long a subscription may be silent before it is pinged. Nothing
// else would show that its connection is half open.
const quiet = 3 * time.Second

// listen passes the node's pushes to the coordinators until ctx ends. It calls
// attempted with the result of each attempt to subscribe.
//
// Pushes only speed things up. Whenever some may have been lost, the
// coordinators are told to ask again.
func (n *node) listen(ctx context.Context, attempted func(error)) {
	pauses := link.NewBackOff(firstRetry, time.Second)
	refused := false
	for {
		err := n.subscribe(ctx, func() {
			attempted(nil)
			pauses.Reset()
			refused = false
			n.group.link.Changed(n.index)
		})
		if ctx.Err() != nil {
			return
		}
		attempted(err)
		if errors.Is(err, ErrConfig) && !refused {
			refused = true
			n.group.link.Logger.Warn("node refuses the subscription, so waiters will poll", "node", n.String(), "cause", err.Error())
		}
		if n.Standing().Down == nil {
			n.group.link.Changed(n.index)
		}
		if link.Sleep(ctx, pauses.NextBackOff()) != nil {
			return
		}
	}
}

// subscribe runs one subscription, and returns why it has ended.
func (n *node) subscribe(ctx context.Context, subscribed func()) error {
	grants, latches := n.group.namespace.GroupChannel(n.group.link.ID), n.group.namespace.LatchChannel()
	subscription := n.conn.Subscribe(ctx)
	defer subscription.Close()
	err := subscription.Subscribe(ctx, grants, latches)
	// A context does not end a read, so Close must. It cannot end the handshake,
	// and waiting for that on go-redis's mutex would hang a synctest bubble.
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()

	for wait := link.Patience; err == nil; {
		received, receiveErr := subscription.ReceiveTimeout(ctx, wait)
		if timedOut(receiveErr) && wait == quiet {
			err, wait = subscription.Ping(ctx), link.Patience
			continue
		}
		err, wait = receiveErr, quiet
		switch m := received.(type) {
		case *redis.Subscription:
			if m.Channel == latches {
				subscribed()
			}
		case *redis.Message:
			use := link.Locks
			if m.Channel == latches {
				use = link.Latches
			}
			if coordinator := n.group.link.Coordinator(use); coordinator != nil {
				coordinator.Pushed(n.index, m.Payload)
			}
		}
	}
	return store.Explain(err)
}
