package lock

import (
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
)

func drawWorld(t *rapid.T) *world {
	nodes := rapid.SampledFrom([]int{3, 1, 5}).Draw(t, "nodes")
	groups := rapid.IntRange(2, 4).Draw(t, "groups")
	ttl := rapid.SampledFrom([]time.Duration{time.Second, 30 * time.Second}).Draw(t, "lease")
	w := newWorld(t, nodes, groups, ttl)
	for _, n := range w.nodes {
		n.fast = rapid.Bool().Draw(t, "fast")
		n.commandLimit = pick(t, "time for commands", []int{queue.MaxCommands, 2, 1})
		n.model.MaxPages = pick(t, "room for pages", []int{64, 1})
	}
	return w
}

// pick draws an item by its index, which reads better in a failure than its content.
func pick[T any](t *rapid.T, label string, items []T) T {
	return items[rapid.IntRange(0, len(items)-1).Draw(t, label)]
}

func drawMode(t *rapid.T) queue.Mode { return pick(t, "mode", []queue.Mode{queue.Write, queue.Read}) }

func drawDelays(t *rapid.T, w *world) {
	for _, g := range w.groups {
		for node := range g.delays {
			g.delays[node] = time.Duration(rapid.IntRange(0, 50).Draw(t, "delay")) * hop
		}
	}
}

func (w *world) callsThat(ok func(*call) bool) []*call {
	return slices.DeleteFunc(slices.Clone(w.calls), func(c *call) bool { return !ok(c) })
}

func (w *world) holders() []*call { return w.callsThat(func(c *call) bool { return c.live(w.now) }) }

// drawSpec draws a call for the lock "a" that waits.
func drawSpec(t *rapid.T, w *world) Spec {
	return Spec{
		Name:   "a",
		Mode:   drawMode(t),
		TTL:    pick(t, "ttl", []time.Duration{w.ttl, w.ttl, w.ttl / 4}),
		Linger: pick(t, "linger", []time.Duration{0, 0, w.ttl / 2}),
	}
}

// A storm is everything that can happen to a world, in any order.
type storm struct {
	*world
	delayed []*packet // kept back for much later
}

func (s *storm) events() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"ask":           s.askAtRandom,
		"let go":        s.onCall(func(c *call) bool { return !c.over || c.entry != nil }, s.letGo),
		"change mode":   s.onCall(func(c *call) bool { return c.live(s.now) }, s.changeMode),
		"deliver":       s.onPackets(20, s.deliver),
		"lose":          s.onPackets(1, s.lose),
		"repeat":        s.onPackets(2, s.repeat),
		"time out":      s.timeOut,
		"probe":         s.probeAtRandom,
		"sever or heal": s.severOrHeal,
		"run":           s.runAWhile,
		"rare":          s.rare,
	}
}

func (s *storm) drawNode(t *rapid.T) int     { return rapid.IntRange(0, len(s.nodes)-1).Draw(t, "node") }
func (s *storm) drawGroup(t *rapid.T) *group { return pick(t, "group", s.groups) }

func (s *storm) onCall(ok func(*call) bool, act func(*call)) func(*rapid.T) {
	return func(t *rapid.T) {
		calls := s.callsThat(ok)
		if len(calls) > 0 {
			act(pick(t, "call", calls))
		}
	}
}

func (s *storm) onPackets(most int, act func(*packet)) func(*rapid.T) {
	return func(t *rapid.T) {
		for n := rapid.IntRange(1, most).Draw(t, "packets"); n > 0 && len(s.packets) > 0; n-- {
			p := pick(t, "packet", s.packets)
			t.Logf("%v", p)
			act(p)
		}
	}
}

func (s *storm) askAtRandom(t *rapid.T) {
	spec := drawSpec(t, s.world)
	spec.Name = pick(t, "name", []string{"a", "a", "a", "b"})
	spec.Try = pick(t, "try", []bool{false, false, true})
	spec.MaxHold = pick(t, "maxHold", []time.Duration{0, 0, 0, s.ttl})
	s.ask(s.drawGroup(t), spec)
}

func (s *storm) changeMode(c *call) {
	if c.writes || c.Upgrading() {
		s.downgrade(c)
	} else {
		s.upgrade(c)
	}
}

// repeat makes two copies of a packet: one for now, and one for much later.
func (s *storm) repeat(p *packet) {
	s.packets = append(s.packets, new(*p))
	s.delayed = append(s.delayed, new(*p))
}

func (s *storm) timeOut(t *rapid.T) {
	s.fail(s.drawGroup(t), s.drawNode(t), pick(t, "error", []error{errTimedOut, quorum.ErrAgain}))
}

func (s *storm) probeAtRandom(t *rapid.T) {
	s.subscribe(s.drawGroup(t), s.drawNode(t), pick(t, "subscribed", []bool{true, true, false}))
}

func (s *storm) severOrHeal(t *rapid.T) {
	s.drawGroup(t).severed[s.drawNode(t)] = rapid.Bool().Draw(t, "severed")
}

func (s *storm) runAWhile(t *rapid.T) {
	s.run(pick(t, "time", []time.Duration{4 * hop, 50 * hop, s.ttl / 3, s.ttl}))
}

func (s *storm) rare(t *rapid.T) {
	switch pick(t, "event", []string{"freeze", "sweep", "replay", "restart", "revoke", "revoke", "shut down"}) {
	case "freeze": // everything, except the clocks
		s.now = s.now.Add(s.ttl * time.Duration(rapid.IntRange(1, 120).Draw(t, "percent of a lease")) / 100)
		s.check()
	case "sweep":
		s.sweep(s.drawNode(t))
	case "replay":
		for _, p := range s.delayed {
			s.nodes[p.node].forgetSenders(s.ttl, s.now)
			s.deliver(p)
		}
	case "restart":
		node := s.drawNode(t)
		s.restart(node)
		s.delayed = slices.DeleteFunc(s.delayed, func(p *packet) bool { return p.node == node && p.kind == requestPacket })
	case "revoke":
		nodes := rapid.SliceOfNDistinct(rapid.IntRange(0, len(s.nodes)-1), 1, -1, rapid.ID).Draw(t, "nodes")
		s.onCall(func(c *call) bool { return c.entry != nil }, func(c *call) { s.revoke(c, nodes...) })(t)
	case "shut down":
		if rapid.IntRange(0, 2).Draw(t, "one in three") == 2 {
			s.shutDown(s.drawGroup(t))
		}
	}
}

// calm heals every link, and ends the batches that have lost a packet.
func (w *world) calm() {
	for _, g := range w.groups {
		clear(g.severed)
		for node := range w.nodes {
			w.fail(g, node, errTimedOut)
		}
	}
	w.run(w.ttl)
	for _, g := range w.groups {
		for node := range w.nodes {
			w.subscribe(g, node, true)
		}
	}
}

// finish has each holder let go soon, until all calls are over.
func (w *world) finish() {
	unfinished := func(c *call) bool { return !c.over }
	for stepsLeft := 40 + len(w.calls); slices.ContainsFunc(w.calls, unfinished); stepsLeft-- {
		if stepsLeft == 0 {
			c := w.callsThat(unfinished)[0]
			w.t.Fatalf("call %d is stuck with the entry %+v, and %+v", c.number, c.entry, c.group.pipelines)
		}
		for _, c := range w.holders() {
			w.letGo(c)
		}
		w.run(w.ttl / 10)
	}
}

func TestL1L2L10NoStormBreaksALeaseAndEverybodyFinishesAfterIt(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		// These keep sessions alive, and with them any entry that is forgotten in one.
		var bystanders []*call
		for _, g := range w.groups {
			if rapid.Bool().Draw(t, "has a bystander") {
				bystanders = append(bystanders, w.ask(g, Spec{Name: "other", Mode: queue.Read}))
			}
		}
		w.calls = nil
		events := (&storm{world: w}).events()
		for range 4 {
			t.Repeat(events)
		}
		w.calm()

		waiters := w.callsThat(func(c *call) bool { return !c.over && !c.acquired && !c.Try })
		w.finish()
		for _, c := range waiters {
			if !c.acquired {
				t.Fatalf("call %d never entered: %v", c.number, c.err)
			}
		}
		w.run(2 * w.ttl)
		w.wantNoEntries("a")
		w.wantNoEntries("b")

		for _, c := range bystanders {
			w.letGo(c)
		}
		w.run(2 * w.ttl)
		w.wantNothingLeft()
	})
}

// However they share and linger.
func TestL4GrantOrderIsThatOfAPlainQueue(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		drawDelays(t, w)
		var queue []*call // holders first
		t.Repeat(map[string]func(*rapid.T){
			"ask": func(t *rapid.T) {
				queue = append(queue, w.ask(pick(t, "group", w.groups), drawSpec(t, w)))
			},
			"unlock": func(t *rapid.T) {
				holders := w.holders()
				if len(holders) > 0 {
					c := pick(t, "holder", holders)
					w.letGo(c)
					queue = slices.DeleteFunc(queue, func(other *call) bool { return other == c })
				}
			},
			"": func(t *rapid.T) {
				w.run(100 * time.Millisecond)
				for i, c := range queue {
					want := i == 0 || !slices.ContainsFunc(queue[:i+1], func(c *call) bool { return c.writes })
					if c.live(w.now) != want {
						t.Fatalf("%v holds: %t, in the queue %v", c, !want, queue)
					}
				}
			},
		})

		w.run(w.ttl)
		holders := w.holders()
		w.commandsSent = 0
		w.run(w.ttl)
		if w.commandsSent > 0 {
			t.Fatalf("holding and waiting have taken %d commands, and not only heartbeats", w.commandsSent)
		}
		w.wantHolders(holders...)
	})
}

func TestL5ExactlyOneOfSimultaneousTriesWinsHoweverTheLinksLag(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		drawDelays(t, w)
		for range 3 { // the slow nodes still show the tries before
			var tries []*call
			for range rapid.IntRange(1, 6).Draw(t, "tries") {
				tries = append(tries, w.ask(pick(t, "group", w.groups), Spec{Name: "a", Mode: queue.Write, Try: true}))
				w.run(time.Duration(rapid.IntRange(0, 10).Draw(t, "gap")) * hop)
			}
			for slices.ContainsFunc(tries, func(c *call) bool { return !c.acquired && !c.over }) {
				w.run(5 * hop)
			}
			winners := slices.DeleteFunc(tries, func(c *call) bool { return errors.Is(c.err, ErrBusy) })
			if len(winners) != 1 || !winners[0].live(w.now) {
				t.Fatalf("%d tries were not told ErrBusy, want one, which holds", len(winners))
			}
			w.letGo(winners[0])
			for !winners[0].released {
				w.run(hop)
			}
		}
		w.run(100 * time.Millisecond)
		w.wantNoEntries("a")
		w.run(w.ttl / 2) // for a session that was left empty to be closed
		w.wantNothingLeft()
	})
}
