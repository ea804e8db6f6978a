package node_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

// silenceEnv turns the test binary into a program that only uses the library.
const silenceEnv = "QUORATE_TEST_SILENCE"

func TestLibraryPrintsNothing(t *testing.T) {
	t.Parallel()
	program := exec.CommandContext(site.Context(t), site.Value(os.Executable())(t))
	program.Env = append(os.Environ(), silenceEnv+"=1")
	output, err := program.CombinedOutput()
	if err != nil || len(output) > 0 {
		t.Errorf("the program ended with %v, and printed:\n%s", err, output)
	}
}

// provokeLogging provokes what go-redis would log: broken connections and
// subscriptions, failed dials, and a failed login.
func provokeLogging() error {
	ctx, cancel := context.WithTimeout(context.Background(), site.Timeout)
	defer cancel()
	var servers []*redisproc.Server
	cfg := node.Config{Lease: shortLease, Password: secret}
	for range 3 {
		server, err := redisproc.Launch("--requirepass", secret)
		if err != nil {
			return err
		}
		defer server.Close()
		servers = append(servers, server)
		cfg.Addrs = append(cfg.Addrs, server.Addr())
	}
	_, err := tryConnect(ctx, node.Config{Addrs: cfg.Addrs, Password: "wrong"})
	if !errors.Is(err, node.ErrConfig) {
		return errors.Join(errors.New("a wrong password is not ErrConfig"), err)
	}
	if err := despiteStalls(func() error { return node.Init(ctx, cfg) }); err != nil {
		return err
	}
	g, err := tryConnect(ctx, cfg)
	if err != nil {
		return err
	}
	defer g.Close()

	rest := func() error { time.Sleep(shortLease); return nil }
	use := func() error { return usable(ctx, g, rand.Text()) }
	kill := func() error { servers[0].Kill(); return nil }
	for _, step := range []func() error{use, kill, use, rest, servers[0].RestartEmpty, use, servers[0].Pause, use, rest} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func TestLibraryLinksOnlyGoRedisAndBackoff(t *testing.T) {
	t.Parallel()
	modules := func(packages ...string) []string {
		args := append([]string{"list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}"}, packages...)
		return strings.Fields(string(site.Value(exec.CommandContext(site.Context(t), "go", args...).Output())(t)))
	}
	allowed := modules("github.com/redis/go-redis/v9", "github.com/cenkalti/backoff/v4")
	for _, module := range modules(".", "../latch", "../rwlock") {
		if !slices.Contains(allowed, module) {
			t.Errorf("importing the library links %s", module)
		}
	}
}
