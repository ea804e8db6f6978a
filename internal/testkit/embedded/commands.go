package embedded

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/testkit/wire"
)

// execute appends the reply to a command that came over a connection.
func (n *Node) execute(out []byte, c *conn, args []string) []byte {
	name := strings.ToUpper(args[0])
	isSubscribedResp2 := len(c.channels) > 0 && !c.resp3
	switch {
	case name == "EVAL" || name == "EVALSHA":
		return n.eval(out, c.resp3, name == "EVALSHA", args)
	case name == "SCRIPT":
		return n.manageScripts(out, args)
	case name == "CONFIG":
		return n.configure(out, c.resp3, args)
	case name == "CLUSTER":
		return n.listSlots(out, args)
	case name == "SUBSCRIBE":
		return c.subscribe(out, args)
	case name == "UNSUBSCRIBE":
		return c.unsubscribe(out, args[1:])
	case name == "PING" && isSubscribedResp2:
		out = wire.AppendBulk(wire.AppendHeader(out, '*', 2), "pong")
		return wire.AppendBulk(out, strings.Join(args[1:], ""))
	}
	memory := n.newAdmission()
	return n.call(out, &c.resp3, &memory, args)
}

// call appends the reply to a command that a script may run too.
func (n *Node) call(out []byte, resp3 *bool, memory *admission, args []string) []byte {
	name := strings.ToUpper(args[0])
	if !memory.admit(name) {
		return wire.AppendLine(out, '-', errOutOfMemory)
	}
	switch name {
	case "HSCAN":
		return n.data.scanHash(out, resp3, args)
	case "TIME":
		micros := n.clock.read(n.start).UnixMicro()
		out = wire.AppendBulk(wire.AppendHeader(out, '*', 2), strconv.FormatInt(micros/1e6, 10))
		return wire.AppendBulk(out, strconv.FormatInt(micros%1e6, 10))
	case "INFO":
		return wire.AppendBulk(out, n.info(args[1:]))
	case "PUBLISH":
		return n.publish(out, args)
	case "PUBSUB":
		return n.listChannels(out, args)
	case "FLUSHALL", "FLUSHDB":
		n.flush()
		return wire.AppendLine(out, '+', "OK")
	case "EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "SCRIPT", "CONFIG",
		"SUBSCRIBE", "UNSUBSCRIBE", "PSUBSCRIBE", "PUNSUBSCRIBE",
		"MULTI", "WATCH", "SELECT", "SWAPDB", "QUIT", "XREAD", "XREADGROUP",
		"BLPOP", "BRPOP", "BLMOVE", "BLMPOP", "BRPOPLPUSH", "BZMPOP", "BZPOPMAX", "BZPOPMIN":
		// miniredis would block, or keep state for a connection that it cannot see.
		return appendUnsupported(out, name)
	}
	return n.data.run(out, resp3, args)
}

func (n *Node) info(sections []string) string {
	if len(sections) == 0 {
		sections = []string{"server", "memory", "persistence", "replication"}
	}
	var text string
	for _, section := range sections {
		switch strings.ToLower(section) {
		case "server":
			uptime := strconv.Itoa(int(time.Since(n.booted).Seconds()))
			text += "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\n" +
				"run_id:" + n.replid + "\r\nuptime_in_seconds:" + uptime + "\r\n"
		case "memory":
			text += fmt.Sprintf("# Memory\r\nused_memory:%d\r\nmaxmemory:%d\r\nmaxmemory_policy:noeviction\r\n",
				n.usedMemory(), n.maxMemory)
		case "persistence":
			text += "# Persistence\r\nloading:0\r\nrdb_last_bgsave_status:ok\r\naof_enabled:0\r\n"
		case "replication":
			text += "# Replication\r\nrole:master\r\nconnected_slaves:0\r\nmaster_replid:" + n.replid + "\r\n"
		}
	}
	return text
}

func appendUnsupported(out []byte, command string) []byte {
	return wire.AppendLine(out, '-', "ERR an embedded node does not support "+command+" here")
}

func appendWrongArity(out []byte, command string) []byte {
	return wire.AppendLine(out, '-', "ERR wrong number of arguments for '"+strings.ToLower(command)+"' command")
}
