package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/rwlock"
)

// diagnosisTime bounds the request for the nodes' status that only improves an error's text.
const diagnosisTime = 500 * time.Millisecond

// explainWaitsAfter outlasts most subcommands, which so cost the nodes no further request.
const explainWaitsAfter = 50 * time.Millisecond

// A session is a subcommand's connection to the nodes.
type session struct {
	group    *node.Group
	changed  chan struct{} // some node has entered or left service
	reporter quarantineReporter
}

// withSession runs use on a connected group.
func (s *settings) withSession(ctx context.Context, use func(*session) error) error {
	return s.withSessionWithin(ctx, &timeFlag{}, use)
}

// withSessionWithin is withSession for a subcommand that has -w.
func (s *settings) withSessionWithin(ctx context.Context, timeout *timeFlag, use func(*session) error) error {
	cfg, err := s.config()
	if err != nil {
		return err
	}
	c := &session{changed: make(chan struct{}, 1)}
	cfg.Observer.NodeChanged = func(string, error) {
		select {
		case c.changed <- struct{}{}:
		default:
		}
	}
	c.group, err = connectWithin(ctx, cfg, timeout)
	if err != nil {
		return err
	}
	defer c.group.Close()
	return c.explain(ctx, use(c))
}

// explain returns err, or a better one if the nodes' state tells its cause.
func (c *session) explain(ctx context.Context, err error) error {
	unrenewed := errors.Is(err, errNotRenewed)
	if !unrenewed && exitCode(err) != exitNoQuorum {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, diagnosisTime)
	defer cancel()
	status, statusErr := c.group.Status(ctx)
	if statusErr != nil {
		return err
	}
	if unrenewed && status.Spare < 0 {
		return fmt.Errorf("%w (%s)", err, newStatusReport(status).causes())
	}
	q, found := blockingQuarantine(status)
	if unrenewed || !found {
		return err
	}
	return c.reporter.failure(q)
}

// A probe makes a call that fails with ErrNoQuorum if the subcommand's own must wait.
// The nodes' state does not tell: at a first start, latches work and locks wait.
type probe func(context.Context, *node.Group) error

func lockProbe(name string) probe {
	return func(ctx context.Context, g *node.Group) error {
		_, err := rwlock.New(g, name).Inspect(ctx)
		return err
	}
}

func latchProbe(scope, name string) probe {
	return func(ctx context.Context, g *node.Group) error {
		l, err := latch.Attach(ctx, g, name, latch.WithScope(scope))
		if err != nil {
			return err
		}
		return l.Close()
	}
}

// explainWaits reports a quarantine that holds the subcommand up, until stop is
// called. Meanwhile it asks the nodes often, and so sees when "quorate init" ends it.
func (c *session) explainWaits(ctx context.Context, blocked probe) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		if err := clock.Sleep(ctx, explainWaitsAfter); err != nil {
			return
		}
		for {
			again := c.pollQuarantine(ctx, blocked)
			select {
			case <-again:
			case <-c.changed:
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// pollQuarantine reports a quarantine that holds the subcommand up. It returns
// when to poll again, or nil if that can wait until a node changes.
func (c *session) pollQuarantine(ctx context.Context, blocked probe) <-chan time.Time {
	status, _ := c.group.Status(ctx)
	q, found := blockingQuarantine(status)
	if !found {
		return nil
	}
	err := blocked(ctx, c.group)
	if !errors.Is(err, node.ErrNoQuorum) || ctx.Err() != nil {
		return time.After(quarantineIdlePoll)
	}
	c.reporter.waiting(q)
	return time.After(statusPoll)
}
