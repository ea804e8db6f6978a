package node_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/latch"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/proptest"
)

// postFullBatches gives a group's first node so many pings, each of which fills a batch.
func postFullBatches(t *testing.T, g *node.Group, count int) (await func() []quorum.Response) {
	t.Helper()
	call := script.Ping().Call
	call.Weight = script.MaxWeight
	delivered := make(chan quorum.Response, count)
	for range count {
		request := &quorum.Request{Call: call, Deliver: func(r quorum.Response) { delivered <- r }}
		site.Must(t, quorum.GroupOf(g).Nodes[0].Post(request))
	}
	return func() (responses []quorum.Response) {
		for range count {
			responses = append(responses, site.Receive(t, "a response", delivered))
		}
		return responses
	}
}

func wantAnswers(t *testing.T, responses []quorum.Response) {
	t.Helper()
	for _, response := range responses {
		site.Must(t, response.Err)
	}
}

// A pipelineHook is a go-redis hook that gets only the pipelines of several batches.
type pipelineHook func(cmds []redis.Cmder, run func(...redis.Cmder) error) error

func (pipelineHook) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (pipelineHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (hook pipelineHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if cmds[0].Name() != "evalsha" {
			return next(ctx, cmds)
		}
		return hook(cmds, func(some ...redis.Cmder) error { return next(ctx, some) })
	}
}

// interrupting returns a hook that calls prepare before the first pipeline, and what that
// returns after the pipeline's first batch.
func interrupting(t *testing.T, prepare func() (interrupt func())) pipelineHook {
	var done atomic.Bool
	t.Cleanup(func() { site.Equal(t, "a pipeline was interrupted", done.Load(), true) })
	return func(cmds []redis.Cmder, run func(...redis.Cmder) error) error {
		if done.Swap(true) {
			return run(cmds...)
		}
		interrupt := prepare()
		err := run(cmds[0])
		interrupt()
		return errors.Join(err, run(cmds[1:]...))
	}
}

// occupy puts a batch in flight, so that what is posted next goes out together.
func occupy(t *testing.T, g *node.Group) {
	t.Helper()
	time.Sleep(time.Second) // the group falls quiet
	postFullBatches(t, g, 1)
	synctest.Wait()
}

func TestDistanceDoesNotCapTheRateOrDelayALock(t *testing.T) {
	const (
		roundTrip = 40 * time.Millisecond
		batches   = 300
	)
	site.RunWithAddrsAndClients(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
		p := joinInService(s)
		p.Link(0).Delay(roundTrip/2, roundTrip/2)
		began := time.Now()
		await := postFullBatches(t, p.Group, batches)

		time.Sleep(6 * roundTrip)
		asked := time.Now()
		answered := make(chan quorum.Response, 1)
		site.Must(t, quorum.GroupOf(p.Group).Nodes[0].Post(&quorum.Request{
			Call:     script.Ping().Call,
			Priority: true,
			Deliver:  func(r quorum.Response) { answered <- r },
		}))
		site.Must(t, site.Receive(t, "the priority request's response", answered).Err)
		wantElapsed(t, asked, roundTrip, 2*roundTrip+roundTrip/10)

		wantAnswers(t, await())
		wantElapsed(t, began, 0, 20*roundTrip)
	})
}

// Checks: pipeline/alone-after-a-failure
func TestRequestsOutlastFaultsOfPipelines(t *testing.T) {
	for name, hookFor := range map[string]func(*site.Site) pipelineHook{
		"the scripts are flushed before it": func(s *site.Site) pipelineHook {
			return func(cmds []redis.Cmder, run func(...redis.Cmder) error) error {
				s.Admin(0).ScriptFlush(s.T.Context())
				return run(cmds...)
			}
		},
		"the scripts are flushed within it": func(s *site.Site) pipelineHook {
			return interrupting(s.T, func() func() { return func() { s.Admin(0).ScriptFlush(s.T.Context()) } })
		},
		"it runs backward": func(*site.Site) pipelineHook {
			return func(cmds []redis.Cmder, run func(...redis.Cmder) error) error {
				backward := slices.Clone(cmds)
				slices.Reverse(backward)
				return run(backward...)
			}
		},
		"a hook refuses it": func(*site.Site) pipelineHook {
			return func([]redis.Cmder, func(...redis.Cmder) error) error { return errors.New("no pipelines") }
		},
		"a hook panics": func(*site.Site) pipelineHook {
			return func([]redis.Cmder, func(...redis.Cmder) error) error { panic("no pipelines") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
				g := connect(t, hooked(s, hookFor(s)))
				occupy(t, g)
				wantAnswers(t, postFullBatches(t, g, 8)())
				site.Must(t, allInService(t.Context(), g))
			})
		})
	}
}

// Checks: batch/early-is-refused
func TestG5LossInMidPipelineIsNoticed(t *testing.T) {
	for name, prepare := range map[string]func(*site.Site) func(){
		"rollback": func(s *site.Site) func() { return backUp(s.T, s.Admin(0)) },
		"flush":    func(s *site.Site) func() { return func() { s.Flush(0) } },
	} {
		t.Run(name, func(t *testing.T) {
			site.Run(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
				g := connect(t, hooked(s, interrupting(t, func() func() { return prepare(s) })))
				occupy(t, g)
				afterLoss := postFullBatches(t, g, 2)()[1]
				site.Must(t, afterLoss.Err)
				if afterLoss.Counts(quorum.Locks, afterLoss.State) == nil {
					t.Error("the reply from after the loss counts")
				}
			})
		})
	}
}

// singlesOnly is a hook whose author has not thought of pipelines.
type singlesOnly struct{ scriptEditor }

func (singlesOnly) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// Checks: pipeline/hooks-must-agree
func TestKeyPrefixHoldsUnderLoad(t *testing.T) {
	inBubbles(t, map[string]redis.Hook{
		"for all commands":    keyPrefix("t:"),
		"for single commands": singlesOnly{scriptEditor: keyPrefix("t:")},
	}, func(t *testing.T, hook redis.Hook) {
		s := emptyNodes(t, 1)
		site.Must(t, node.Init(site.Context(t), hooked(s, hook)))
		g := connect(t, hooked(s, hook))
		occupy(t, g)
		wantAnswers(t, postFullBatches(t, g, 8)())
		site.Must(t, allInService(t.Context(), g))
		for _, key := range site.Value(s.Admin(0).Keys(t.Context(), "*").Result())(t) {
			if !strings.HasPrefix(key, "t:") {
				t.Errorf("the node has the key %q", key)
			}
		}
	})
}

func TestPipelinesFollowASlotThatHasMoved(t *testing.T) {
	t.Parallel()
	c := startRedisCluster(t)
	var pipelines atomic.Int64
	client := c.newClient(t)
	client.AddHook(pipelineHook(func(cmds []redis.Cmder, run func(...redis.Cmder) error) error {
		err := run(cmds...)
		if err == nil {
			pipelines.Add(1)
		}
		return err
	}))
	cfg := node.Config{Clients: []redis.UniversalClient{client}, Lease: shortLease}
	mustInit(t, cfg)
	g := connect(t, cfg)
	awaitPipeline := func() {
		before := pipelines.Load()
		site.Eventually(t, "a pipeline is answered", func() bool {
			failed := slices.ContainsFunc(postFullBatches(t, g, 16)(), func(r quorum.Response) bool { return r.Err != nil })
			return !failed && pipelines.Load() > before
		})
	}
	awaitPipeline()
	c.moveSlot(t, func(keys []string) string { return keys[0] }, func() { postFullBatches(t, g, 16)() })
	awaitPipeline()
}

func TestA7SweepDoesNotWaitForADistantNodePageByPage(t *testing.T) {
	const (
		roundTrip = 150 * time.Millisecond
		latches   = 300
	)
	site.Run(t, site.Options{Lease: lease}, func(t *testing.T, s *site.Site) {
		p := joinInService(s)
		var creating sync.WaitGroup
		for i := range latches {
			creating.Go(func() {
				l, err := latch.New(t.Context(), p.Group, strings.Repeat("x", 1+i), 1, latch.WithTTL(time.Second))
				if err == nil {
					_ = l.Close()
				}
			})
		}
		creating.Wait()
		p.Link(2).Delay(roundTrip/2, roundTrip/2)

		fields := func() int64 { return s.Admin(0).HLen(t.Context(), hashKey).Val() }
		full := fields()
		site.Equal(t, "all are stored", full > latches, true)
		time.Sleep(lease / 2)
		pollEvery(t, roundTrip/3, lease, func() error { return unless(fields() < full-10, "nothing is swept") })
		// It takes up to four, by how the calls fall into pipelines; with a window that never widens, about seven.
		pollEvery(t, roundTrip/3, 5*roundTrip, func() error { return noLatchesLeft(t, s) })
	})
}

func TestPipelinesOutlastAFlakyLink(t *testing.T) {
	site.RunWithAddrsAndClients(t, site.Options{Nodes: 1, Lease: lease}, func(t *testing.T, s *site.Site) {
		p := joinInService(s)
		p.OnEveryLink((*proptest.Link).Flaky)
		for range 10 {
			postFullBatches(t, p.Group, 8)() // each is answered, if only by an error
		}
		p.Heal()
		wantServiceWithin(t, p.Group, promptly) // so no batch was taken for a rollback
	})
}
