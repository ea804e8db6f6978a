package queue_test

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

// A storedState is what a node has about locks.
type storedState struct {
	fields map[string]string
	index  []string
}

func readState(t *testing.T, n *scriptnode.Node) storedState {
	t.Helper()
	fields, err := n.HGetAll(t.Context(), scriptnode.Hash).Result()
	n.Must(err)
	maps.DeleteFunc(fields, func(field, _ string) bool { return strings.HasPrefix(field, "g:") })
	index, err := n.ZRange(t.Context(), indexKey, 0, -1).Result()
	n.Must(err)
	return storedState{fields: fields, index: index}
}

func (s storedState) restore(t *testing.T, n *scriptnode.Node) {
	t.Helper()
	_, err := n.Pipelined(t.Context(), func(p redis.Pipeliner) error {
		p.Del(t.Context(), scriptnode.Hash, indexKey)
		p.HSet(t.Context(), scriptnode.Hash, s.fields)
		for _, element := range s.index {
			p.ZAdd(t.Context(), indexKey, redis.Z{Member: element})
		}
		return nil
	})
	n.Must(err)
}

// A batchOutcome is all that comes of a batch.
type batchOutcome struct {
	reply  script.Result
	pushes map[string]string // by channel
	stored storedState
}

// A singleUser is a group that has one entry at a time, for one lock.
type singleUser struct {
	group     script.GroupID
	heartbeat queue.Heartbeat // its next
	key       *queue.Key      // or nil
	mode      queue.Mode
	granted   bool
}

// A singleRun gives the batches of such groups to both single.lua and commands.lua.
type singleRun struct {
	t          *testing.T
	node       *scriptnode.Node
	pushes     scriptnode.Listener
	random     *rand.Rand
	users      []*singleUser
	lastSerial queue.Serial
	shortcuts  map[string]int // how often single.lua has done without commands.lua, by case
}

func (r *singleRun) oneIn(n int) bool { return r.random.IntN(n) == 0 }

func (r *singleRun) openSession(u *singleUser) {
	r.lastSerial++
	u.heartbeat = queue.Heartbeat{Kind: queue.Open, Session: r.lastSerial, TTL: 3 * time.Second}
	if r.oneIn(6) {
		u.heartbeat.TTL = time.Second
	}
	u.key = nil
	u.granted = false
}

func (r *singleRun) join(u *singleUser) queue.Command {
	r.lastSerial++
	ticket := scriptnode.Epoch + clock.NodeTime(r.lastSerial)
	if r.oneIn(8) {
		ticket -= 20 // it has been delayed
	}
	key := queue.NewKey(ticket, u.group, r.lastSerial)
	u.key = &key
	u.mode = queue.Write
	if r.oneIn(10) {
		u.mode = queue.Read
	}
	return queue.Command{Kind: queue.Join, Mode: u.mode, Lingers: r.oneIn(4), Key: u.key}
}

// nextCommands returns what u does next, if anything.
func (r *singleRun) nextCommands(u *singleUser) []queue.Command {
	if u.key == nil {
		return []queue.Command{r.join(u)}
	}
	drop := queue.Command{Kind: queue.Drop, Mode: u.mode, Key: u.key}
	switch {
	case !u.granted && !r.oneIn(10):
		return nil // it only polls
	case r.oneIn(8):
		return []queue.Command{{Kind: queue.Hold, Mode: u.mode, Key: u.key}}
	case r.oneIn(2):
		return []queue.Command{r.join(u), drop}
	case r.oneIn(3):
		u.heartbeat.Kind = queue.Close
	}
	u.key = nil
	return []queue.Command{drop}
}

func (r *singleRun) send(group script.GroupID, call script.Call) batchOutcome {
	sent, err := r.node.Send(group, call)
	r.node.Must(err)
	outcome := batchOutcome{reply: sent.Results[0], pushes: map[string]string{}, stored: readState(r.t, r.node)}
	for _, message := range r.pushes.Heard(r.t) {
		outcome.pushes[message.Channel] += message.Payload
	}
	return outcome
}

// sendBothWays also reports whether single.lua has done without commands.lua, which reads the fields again.
func (r *singleRun) sendBothWays(batch *queue.Batch) (outcome batchOutcome, tookShortcut bool) {
	call := batch.Call()
	general := call
	general.Module = "lock.commands"
	before := readState(r.t, r.node)
	want := r.send(batch.Group, general)

	before.restore(r.t, r.node)
	r.node.Must(r.node.ConfigResetStat(r.t.Context()).Err())
	got := r.send(batch.Group, call)
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("%q on\n%+v gives\n%+v, want\n%+v", call.Args, before, got, want)
	}
	stats, err := r.node.Info(r.t.Context(), "commandstats").Result()
	r.node.Must(err)
	return got, call.Module != general.Module && strings.Contains(stats, "cmdstat_hmget:calls=2,")
}

func (r *singleRun) step(u *singleUser) {
	commands := r.nextCommands(u)
	var kinds []byte
	for i := range commands {
		commands[i].Session = u.heartbeat.Session
		commands[i].Last = i == len(commands)-1
		kinds = append(kinds, byte(commands[i].Kind))
	}
	batch := &queue.Batch{
		Group:      u.group,
		SentAt:     clock.Time(r.lastSerial),
		Heartbeats: []queue.Heartbeat{u.heartbeat},
		Commands:   commands,
	}
	if len(commands) > 0 {
		batch.Fields = []string{queue.Prefix.Field("a")}
	}
	outcome, tookShortcut := r.sendBothWays(batch)
	if tookShortcut && len(outcome.stored.index) > 0 {
		r.shortcuts[string(kinds)+" with a queue"]++
	} else if tookShortcut {
		r.shortcuts[string(kinds)+" alone"]++
	}

	reply, err := batch.Decode(outcome.reply)
	r.node.Must(err)
	if reply.Sessions[0].Expired || u.heartbeat.Kind == queue.Close {
		r.openSession(u)
	} else {
		u.heartbeat.Kind = queue.Renew
		u.heartbeat.Pages += int64(len(reply.Sessions[0].Pages))
		u.granted = len(commands) > 0 && reply.Statuses[0].Granted != 0
	}
	for _, other := range r.users {
		r.takePush(other, outcome.pushes[scriptnode.Namespace.Channel(queue.Channel(other.group))])
	}
}

func (r *singleRun) takePush(u *singleUser, text string) {
	push, ok := queue.ParsePush(text)
	if !ok || push.Session != u.heartbeat.Session {
		return
	}
	u.granted = slices.ContainsFunc(push.Page, func(n queue.Notification) bool { return n.Granted != 0 })
	isLost := r.oneIn(10)
	if !isLost && push.Number == u.heartbeat.Pages+1 {
		u.heartbeat.Pages++
	}
}

// The short cuts leave the reply, the pushes and the stored state as the general path does,
// which is the one that the model has checked in all its cases.
func TestShortcutsHaveTheOutcomeOfTheGeneralPath(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	pushes := scriptnode.Listen(t, server.Admin())
	shortcuts := map[string]int{}
	for seed, size := range []int{1, 3, 6, 8} {
		r := &singleRun{
			t:         t,
			node:      scriptnode.New(t, server),
			pushes:    pushes,
			random:    rand.New(rand.NewPCG(uint64(seed), 0)),
			shortcuts: shortcuts,
		}
		for group := range script.GroupID(size) {
			u := &singleUser{group: 1 + group}
			r.openSession(u)
			r.users = append(r.users, u)
		}
		for range 30 * size {
			r.step(r.users[r.random.IntN(size)])
			if r.oneIn(20) {
				r.node.Pass(time.Duration(r.random.IntN(600)) * time.Millisecond)
			}
		}
	}
	for _, name := range []string{"J alone", "D alone", "J with a queue", "D with a queue", "JD with a queue"} {
		if shortcuts[name] == 0 {
			t.Errorf("no batch has taken the short cut %q, but only %v", name, shortcuts)
		}
	}
}
