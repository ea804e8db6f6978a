package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/primitives"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/transport"
)

const (
	maxSubscribeBackOff = time.Second
	// noSubscribeBackOff spares a server that has no such command a connection a second from each group.
	noSubscribeBackOff = 30 * time.Second
	// failuresBeforeWarning is how many attempts in a row may fail on a node that is up,
	// before it is taken to offer no subscription. A proxy may just close the connection.
	failuresBeforeWarning = 8
)

var errNoSubscribe = errors.New("the server has no SUBSCRIBE")

// A subscriber passes one node's pushes to the coordinators. Pushes only speed things
// up. Whenever some may have been lost, the coordinators are told to ask again.
type subscriber struct {
	node         *nodeActor
	firstResult  chan error                         // gets that of the first attempt to subscribe
	cancel       atomic.Pointer[context.CancelFunc] // of the present attempt; run writes it
	isSubscribed atomic.Bool                        // likewise
	isRefused    atomic.Bool                        // the node offers no subscription; run writes it

	// Only run's goroutine touches these.
	firstAttempt     sync.Once
	backOff          backoff.BackOff
	subscribedBefore bool
	failures         int // in a row, while the node was up
}

func newSubscriber(n *nodeActor) *subscriber {
	return &subscriber{
		node:        n,
		firstResult: make(chan error, 1),
		backOff:     clock.NewBackOff(minBackOff, maxSubscribeBackOff),
	}
}

// run keeps up a subscription until ctx ends.
func (s *subscriber) run(ctx context.Context) {
	for {
		err := s.subscribe(ctx)
		if ctx.Err() != nil {
			return
		}
		s.failed(err)
		pause := s.backOff.NextBackOff()
		if errors.Is(err, errNoSubscribe) {
			pause = noSubscribeBackOff
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return
		}
	}
}

// resubscribe ends the present subscription, so that run makes another. Anybody may call it.
func (s *subscriber) resubscribe() {
	cancel := s.cancel.Load()
	if cancel != nil {
		(*cancel)()
	}
}

// subscribe runs one subscription, and returns why it has ended.
func (s *subscriber) subscribe(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.cancel.Store(&cancel)

	g := s.node.group
	subscription := transport.Subscription{Subscribed: s.subscribed, Pushed: s.forward}
	for _, spec := range primitives.All {
		subscription.Channels = append(subscription.Channels, s.node.keyspace.Channel(spec.Channel(g.inner.ID)))
	}
	err := s.node.conn.Subscribe(ctx, subscription)
	if script.IsUnknownCommand(err) {
		return errNoSubscribe
	}
	return g.loginAsOutage(script.Explain(err))
}

func (s *subscriber) subscribed() {
	g := s.node.group
	s.isSubscribed.Store(true)
	s.firstAttempt.Do(func() { s.firstResult <- nil })
	s.backOff.Reset()
	s.failures = 0
	s.isRefused.Store(false)
	if s.subscribedBefore { // the node may have restarted, which an idle group would notice only later
		g.membership.ProbeSoon()
	}
	s.subscribedBefore = true
	g.inner.NodeChanged(s.node.index)
}

func (s *subscriber) failed(err error) {
	g := s.node.group
	s.warnIfRefused(err) // before Connect hears of it, so that the first Status shows it
	s.firstAttempt.Do(func() { s.firstResult <- err })
	wasSubscribed := s.isSubscribed.Swap(false)
	if wasSubscribed { // the node may be down, which an idle group's Ready would show only later
		g.membership.ProbeSoon()
	}
	if wasSubscribed || s.node.State().Down == nil {
		g.inner.NodeChanged(s.node.index)
	}
}

// warnIfRefused logs once that the node offers no subscription.
func (s *subscriber) warnIfRefused(err error) {
	s.failures++
	if s.node.State().Down != nil {
		s.failures = 0
	}
	saysSo := errors.Is(err, ErrConfig) || errors.Is(err, errNoSubscribe)
	refuses := saysSo || s.failures >= failuresBeforeWarning
	if !refuses || s.isRefused.Load() {
		return
	}
	s.isRefused.Store(true)
	s.node.group.inner.Hooks.Log(slog.LevelWarn, "node refuses the subscription, so waiters will poll",
		slog.String("node", s.node.String()), slog.String("cause", err.Error()))
}

// forward gives a push to the coordinator of the primitive that has the given index, if any.
func (s *subscriber) forward(primitive int, push string) {
	n := s.node
	coordinator := n.group.inner.Coordinator(quorum.Primitive(primitive))
	if coordinator != nil {
		coordinator.Pushed(n.index, quorum.Vote{State: n.State()}, push)
	}
}
