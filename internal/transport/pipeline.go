package transport

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/script"
)

// pipelineRetryAfter is for how long a client gets no pipeline, once it has failed the check for them.
const pipelineRetryAfter = time.Minute

var errPipelinesDiffer = errors.New("the client does not treat a pipeline as it does a single command")

// pipelineSupport is what is known of a borrowed client's pipelines. They have hooks of their
// own in go-redis, so a client may put a prefix before the keys of single commands only.
// Only the caller of Pipeline and CanPipeline touches it.
type pipelineSupport struct {
	confirmed bool
	retryAt   time.Time
}

func (c *ownedConn) CanPipeline() bool { return true }

// Pipeline needs no context, as Process does not.
func (c *ownedConn) Pipeline(_ context.Context, cmds []*redis.Cmd) {
	execute(context.Background(), c.client, cmds)
}

func (c *followingConn) CanPipeline() bool { return true }

func (c *followingConn) Pipeline(ctx context.Context, cmds []*redis.Cmd) {
	primary, err := c.locate(c.mayHaveMoved.Swap(false))
	if err != nil {
		failAll(cmds, err)
		return
	}
	primary.Pipeline(ctx, cmds)
}

func (c *borrowedConn) CanPipeline() bool { return !time.Now().Before(c.pipelines.retryAt) }

func (c *borrowedConn) Pipeline(ctx context.Context, cmds []*redis.Cmd) {
	const firstKeyAt = 3
	// Rule: pipeline/hooks-must-agree
	if !c.pipelines.confirmed {
		if err := c.confirmPipelines(ctx, cmds[0].Args()[firstKeyAt]); err != nil {
			failAll(cmds, err)
			return
		}
	}
	c.guardedPipeline(ctx, cmds)
}

// confirmPipelines checks that key reaches the node alike, in a pipeline and alone.
func (c *borrowedConn) confirmPipelines(ctx context.Context, key any) error {
	echo := func() *redis.Cmd { return redis.NewCmd(ctx, "eval", "return KEYS[1]", 1, key) }
	alone := echo()
	if err := c.Process(ctx, alone); err != nil {
		return err
	}
	pipelined := echo()
	c.guardedPipeline(ctx, []*redis.Cmd{pipelined})

	want, _ := alone.Text()
	got, err := pipelined.Text()
	if err != nil || got != want {
		c.pipelines.retryAt = time.Now().Add(pipelineRetryAfter)
		return errPipelinesDiffer
	}
	c.pipelines.confirmed = true
	return nil
}

// guardedPipeline runs copies of cmds in the callGuard, since that call may outlive this one.
func (c *borrowedConn) guardedPipeline(ctx context.Context, cmds []*redis.Cmd) {
	copies := make([]*redis.Cmd, len(cmds))
	for i, cmd := range cmds {
		copies[i] = redis.NewCmd(ctx, plainArguments(cmd.Args())...)
	}
	afterTimeout := c.commandCalls.occupied()
	call := userCall[struct{}]{
		name:    "the client",
		timeout: quorum.Timeout,
		run: func(ctx context.Context) (struct{}, error) {
			client := c.client
			if afterTimeout {
				client = withOurTimeouts(client)
			}
			execute(ctx, client, copies)
			return struct{}{}, nil
		},
	}
	if _, err := call.runIn(ctx, c.commandCalls); err != nil {
		failAll(cmds, err)
		return
	}
	for i, cmd := range cmds {
		cmd.SetVal(copies[i].Val())
		cmd.SetErr(copies[i].Err())
	}
}

// execute runs cmds in one pipeline, which go-redis does not resend.
func execute(ctx context.Context, client redis.UniversalClient, cmds []*redis.Cmd) {
	pipeline := client.Pipeline()
	for _, cmd := range cmds {
		_ = pipeline.Process(ctx, script.Unrepeatable{Cmd: cmd}) // it only queues
	}
	_, err := pipeline.Exec(ctx)
	for _, cmd := range cmds {
		untouched := cmd.Err() == nil && cmd.Val() == nil // as when a hook has refused the pipeline
		if untouched {
			cmd.SetErr(err)
		}
	}
}

func failAll(cmds []*redis.Cmd, err error) {
	for _, cmd := range cmds {
		cmd.SetErr(err)
	}
}
