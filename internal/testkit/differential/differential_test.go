package differential

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/errs"
	"github.com/quorate/quorate/internal/latch/record"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/primitives"
	"github.com/quorate/quorate/internal/script"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	histories = flag.Uint64("histories", 4, "how many random histories to compare")
)

const (
	space = script.Namespace("test")
	hash  = "{test}:state"

	groups = 4
	// watchers is enough groups to overflow a latch's record.
	watchers          = record.WatchersInRecord + groups
	batchesPerHistory = 200
	lease             = 10 * time.Second

	epoch = clock.NodeTime(1_800_000_000_000_000)
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAnEmbeddedNodeAnswersAsARealServer(t *testing.T) {
	var channels []string
	for group := range script.GroupID(watchers) {
		channels = append(channels, space.Channel(queue.Channel(group)), space.Channel(record.Channel(group)))
	}
	nodes, reached := newTwins(t, channels), map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		h := newHistory(nodes, seed, reached)
		for i := range batchesPerHistory {
			nodes.context = fmt.Sprintf("-seed %d, batch %d", seed, i)
			h.disturb()
			h.sendBatch()
			if i%20 == 19 {
				h.watchFromAllGroups(latchNames[i%len(latchNames)])
			}
		}
	}

	// Two nodes that refused everything would agree too.
	t.Log(reached)
	for _, state := range []string{
		"granted", "blocked", "contested", "revoked", "pushed grant", "late", "new marker", "out of memory", "damage",
		"latch", "arrivals", "unknown id", "refused header", "expired", "opened", "second page",
		"refused locks", "loss under one replid", "keys asked for", "sets to verify", "progress", "overflow",
		"wanted", "alarm", "inbox", "expired session", "out of steps", "review due", "second page of entries",
	} {
		if reached[state] == 0 {
			t.Errorf("no history reached %q", state)
		}
	}
	for _, function := range callableFunctions(t) {
		if !nodes.sent[function] {
			t.Errorf("no history called the Lua function %q", function)
		}
	}
}

// callableFunctions returns the Lua functions that the codecs name.
func callableFunctions(t *testing.T) (functions []string) {
	naming := regexp.MustCompile(`(?:Call\(|Function: +)"(\w+)"`)
	for _, folder := range []string{"script", "lock/queue", "latch/record"} {
		files, err := filepath.Glob("../../" + folder + "/*.go")
		must(t, err)
		before := len(functions)
		for _, file := range files {
			source, err := os.ReadFile(file)
			must(t, err)
			for _, match := range naming.FindAllStringSubmatch(string(source), -1) {
				functions = append(functions, match[1])
			}
		}
		if len(functions) == before {
			t.Fatalf("%s seems to call no Lua", folder)
		}
	}
	return functions
}

// A history is the random life of one node. It remembers enough of the replies to
// make most of its requests meaningful.
type history struct {
	*rand.Rand
	nodes   *twins
	reached map[string]int // how often each state that matters came about

	senders []*script.Sender
	marker  script.Marker
	seq     uint64
	isFull  bool
	locks   lockHistory
	records map[string]*record.Record // by latch
	cursor  script.Cursor
	sets    []string  // that the last sweep named
	repeats []request // with the keys that the node has asked for
}

func newHistory(nodes *twins, seed uint64, reached map[string]int) *history {
	h := &history{
		Rand: rand.New(rand.NewPCG(seed, 0)), nodes: nodes, reached: reached, seq: 10,
		locks: newLockHistory(), records: map[string]*record.Record{},
	}
	for group := range script.GroupID(watchers) {
		h.senders = append(h.senders, script.NewSender(primitives.Script(), space, group, fmt.Sprintf("worker %d; *é%%s", group)))
	}
	nodes.now = epoch
	h.changeReplid()
	h.setFull(false)
	nodes.administer("FLUSHALL")
	return h
}

func pick[T any](h *history, choices ...T) T { return choices[h.IntN(len(choices))] }

func (h *history) oneIn(n int) bool { return h.IntN(n) == 0 }

func (h *history) note(state string, reached bool) {
	if reached {
		h.reached[state]++
	}
}

func (h *history) changeReplid() { h.nodes.replid = fmt.Sprintf("%016x%024x", h.Uint64(), h.Uint64()) }

func (h *history) setFull(full bool) {
	h.isFull = full
	limit := 0
	if full {
		limit = 1
	}
	h.nodes.administer("CONFIG", "SET", "maxmemory", limit)
}

// disturb lets time pass, in steps that often end just at an expiry, and now and
// then does to the node what no group would.
func (h *history) disturb() {
	nodes := h.nodes
	nodes.now = nodes.now.Add(pick(h, 0, 0, time.Microsecond, 999*time.Microsecond, time.Millisecond, 250*time.Millisecond, time.Second))
	if h.isFull {
		h.setFull(!h.oneIn(5))
		return
	}
	switch h.IntN(200) {
	case 0, 1, 2, 3, 4:
		h.setFull(true)
	case 5, 6:
		nodes.now = nodes.now.Add(2 * lease)
	case 7:
		nodes.administer("FLUSHALL")
	case 8:
		h.changeReplid()
	case 9, 10: // eviction
		nodes.administer("DEL", pick(h, append(nodes.real.keys(nodes.t), hash)...))
	case 11: // a rollback
		nodes.administer("HDEL", hash, "g:"+script.GroupID(h.Uint64N(groups)).String())
	case 12, 13:
		field := pick(h, queue.Prefix.Field(pick(h, lockNames...)), record.Prefix.Field(pick(h, latchNames...)), "token", "sweep", "d:")
		nodes.administer("HSET", hash, field, pick(h, "", "1 2 3", "\xff\x00%"))
	}
}

// A request is a call, and what to learn from its result.
type request struct {
	script.Call
	learn func(script.Result)
}

func ask[R any](h *history, op script.TypedCall[R], learn func(R)) request {
	return request{op.Call, func(result script.Result) {
		value, err := op.Decode(result)
		h.note("damage", errors.Is(err, errs.ErrDamaged))
		if err == nil && learn != nil {
			learn(value)
		}
	}}
}

func (h *history) sendBatch() {
	h.seq++
	batch := &script.Batch{ExpectedMarker: h.marker, Seq: h.seq, Retention: lease}
	if h.oneIn(20) {
		batch.Seq -= 10
	}
	group := script.GroupID(h.Uint64N(groups))
	var requests []request
	if !h.oneIn(4) {
		requests = append(requests, h.lockCommands(group))
	}
	requests = append(requests, h.requests()...)
	for _, r := range requests {
		batch.Calls = append(batch.Calls, r.Call)
	}

	reply, err := h.senders[group].Run(h.nodes.t.Context(), h.nodes, batch)
	if reply.Marker != nil {
		h.note("loss under one replid", reply.Marker.Replid == h.marker.Replid && reply.Marker.Since != h.marker.Since && !reply.Marker.Fresh)
		h.marker = *reply.Marker
	}
	h.note("late", errors.Is(err, script.ErrLate))
	h.note("new marker", errors.Is(err, script.ErrMarkerChanged))
	h.note("out of memory", reply.Full)
	if err != nil {
		return
	}
	h.learnFromPushes()
	for i, r := range requests {
		call, needsKeys := r.WithMissingKeys(reply.Results[i])
		h.note("keys asked for", needsKeys)
		if needsKeys {
			h.repeats = append(h.repeats, request{call, r.learn})
		} else {
			r.learn(reply.Results[i])
		}
	}
}

// watchFromAllGroups gives a latch more watchers than its record has room for.
func (h *history) watchFromAllGroups(name string) {
	read := record.Watching(record.ReadAndRenew(name, record.Ballot{}))
	for _, sender := range h.senders {
		h.seq++
		batch := &script.Batch{ExpectedMarker: h.marker, Seq: h.seq, Retention: lease, Calls: []script.Call{read.Call}}
		_, _ = sender.Run(h.nodes.t.Context(), h.nodes, batch) // the twins compare the replies
	}
	isOverflow := func(key string) bool { return strings.Contains(key, ":watchers:") }
	h.note("overflow", slices.ContainsFunc(h.nodes.real.keys(h.nodes.t), isOverflow))
}

func (h *history) requests() (all []request) {
	all, h.repeats = h.repeats, nil
	if h.marker.QuarantineEnd == 0 && h.marker.Replid != "" || h.oneIn(30) {
		all = append(all, h.mark())
	}
	for range pick(h, 0, 2, 4, 8) {
		all = append(all, pick(h, h.latchRequest, h.latchRequest, h.latchRequest, h.latchRequest, h.lockRequest, h.maintenanceRequest)())
	}
	return all
}

func (h *history) learnFromPushes() {
	for _, message := range h.nodes.pushed {
		if push, ok := queue.ParsePush(message.Payload); ok {
			h.learnFromPage(push.Page)
		}
		for _, notification := range record.ParsePush(message.Payload).Notifications {
			h.note("opened", notification.Complete != record.Round{})
		}
	}
}
