package node_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"

	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/site"
	"github.com/quorate/quorate/node"
)

// wantUnfit requires that Connect and Init refuse cfg, and name what is missing.
func wantUnfit(t *testing.T, cfg node.Config, missing string) {
	t.Helper()
	for _, err := range []error{refusal(t, cfg), tryInit(t, cfg)} {
		wantError(t, err, node.ErrConfig, missing, "Config.AssumeNoRollback", "--assume-no-rollback")
		text := err.Error()
		if strings.Contains(text, "attempt to") || strings.Contains(text, "no quorum") {
			t.Errorf("the error is raw, or is about the quorum: %v", err)
		}
	}
}

func TestG5ServerThatCannotShowARestartIsErrConfig(t *testing.T) {
	type defect struct{ command, reply, missing string }
	replication := func(lines string) string { return `'# Replication\r\nrole:master\r\n` + lines + `'` }
	const refused = "{err = 'ERR This Redis command is not allowed from script'}"
	inBubblesOfEachSize(t, map[string]defect{
		"all-zero id": {
			command: "INFO", reply: replication(`master_replid:` + strings.Repeat("0", 40) + `\r\n`), missing: "master_replid",
		},
		"empty id": {
			command: "INFO", reply: replication(`master_replid:\r\nmaster_repl_offset:0\r\nsecond_repl_offset:-1\r\n`),
			missing: "master_replid",
		},
		"only a former id": {
			command: "INFO", reply: replication(`master_replid2:` + strings.Repeat("a", 40) + `\r\n`), missing: "master_replid",
		},
		"no id":         {command: "INFO", reply: replication(""), missing: "master_replid"},
		"empty section": {command: "INFO", reply: "''", missing: "master_replid"},
		"INFO refused":  {command: "INFO", reply: refused, missing: "INFO"},
		"TIME refused":  {command: "TIME", reply: refused, missing: "TIME"},
	}, func(t *testing.T, nodes int, d defect) {
		clients := emptyNodes(t, nodes).NewClient().RedisClients()
		clients[nodes-1].AddHook(mockServer("if command[1] == '" + d.command + "' then return " + d.reply + " end"))
		wantUnfit(t, node.Config{Clients: clients}, d.missing)
	})
}

func TestG5RealServerWithoutINFOOrTIMEIsErrConfig(t *testing.T) {
	inParallel(t, map[string]string{"INFO": "-info", "TIME": "-time"}, func(t *testing.T, rule string) {
		command := strings.ToUpper(rule[1:])
		renamed := redisproc.Start(t, "--rename-command", command, "HIDDEN")
		wantUnfit(t, node.Config{Addrs: []string{renamed.Addr()}}, command)

		s := site.New(t, site.Options{Nodes: 1, Real: true})
		setUser(t, s, "+@all", "~*", "&*", rule)
		wantUnfit(t, userConfig(s), command)
	})
}

func TestG5PlainMiniredisIsErrConfig(t *testing.T) {
	t.Parallel()
	wantUnfit(t, node.Config{Addrs: []string{miniredis.RunT(t).Addr()}}, "master_replid")
}

// Which server answers first varies from try to try.
func TestG6PrimaryListedWithItsReplicasIsAlwaysErrConfig(t *testing.T) {
	inParallel(t, map[string]string{"read-only": "yes", "writable": "no"}, func(t *testing.T, readOnly string) {
		primary := redisproc.Start(t)
		independent := redisproc.Start(t)
		var replicas []string
		for range 2 {
			replica := redisproc.Start(t, "--replica-read-only", readOnly)
			follow(t, replica.Admin(), primary.Admin())
			replicas = append(replicas, replica.Addr())
		}
		for name, addrs := range map[string][]string{
			"both replicas":   {primary.Addr(), replicas[0], replicas[1]},
			"one replica":     {primary.Addr(), replicas[0], independent.Addr()},
			"without primary": {replicas[0], replicas[1], independent.Addr()},
		} {
			t.Run(name, func(t *testing.T) {
				for try := range 16 {
					cfg := node.Config{Addrs: slices.Concat(addrs[try%3:], addrs[:try%3]), Namespace: name + strconv.Itoa(try/2)}
					wantError(t, refusal(t, cfg), node.ErrConfig, "replica")
				}
			})
		}
	})
}
