package lock

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/quorum"
	"github.com/quorate/quorate/internal/testkit/queuemodel"
)

// hop is how long a message takes while a world runs by itself.
const hop = 100 * time.Microsecond

type packetKind uint8

const (
	requestPacket packetKind = iota
	replyPacket
	pushPacket
)

type packet struct {
	kind   packetKind
	group  *group
	node   int
	leftAt clock.Time

	batch *queue.Batch // in a request, and in its reply
	reply *queue.Reply
	push  queue.Push
	vote  quorum.Vote // in a reply or a push
}

func (p *packet) String() string {
	link := fmt.Sprintf("group %d, node %d", p.group.config.Group, p.node)
	switch p.kind {
	case requestPacket:
		kinds := ""
		for _, command := range p.batch.Commands {
			kinds += string(command.Kind)
		}
		return fmt.Sprintf("request %d of %s: %v %s", p.batch.SentAt, link, p.batch.Heartbeats, kinds)
	case replyPacket:
		return fmt.Sprintf("reply %d of %s: %v", p.batch.SentAt, link, *p.reply)
	case pushPacket:
	}
	return fmt.Sprintf("push of %s: %v", link, p.push)
}

func (w *world) send(g *group, node int, b *queue.Batch) {
	if g.inFlight[node] != nil {
		w.t.Fatalf("group %d has two batches in flight to node %d", g.config.Group, node)
	}
	w.checkBatch(g, b)
	w.commandsSent += len(b.Commands)
	sent := &queue.Batch{
		Group:      b.Group,
		SentAt:     b.SentAt,
		Heartbeats: slices.Clone(b.Heartbeats),
		Fields:     slices.Clone(b.Fields),
		Commands:   slices.Clone(b.Commands),
	}
	g.inFlight[node] = &packet{kind: requestPacket, group: g, node: node, leftAt: w.now, batch: sent}
	w.packets = append(w.packets, g.inFlight[node])
}

// checkBatch holds a batch to what the Lua takes for granted.
func (w *world) checkBatch(g *group, b *queue.Batch) {
	if len(b.Commands) > queue.MaxCommands || len(b.Heartbeats) > queue.MaxHeartbeats {
		w.t.Fatalf("a batch has %d commands and %d heartbeats", len(b.Commands), len(b.Heartbeats))
	}
	fields := b.Fields
	seen := map[queue.Key]bool{}
	for _, command := range b.Commands {
		e := g.entries[queuemodel.SerialOf(*command.Key)]
		inPlace := len(fields) > 0 && fields[0] == e.lock.field
		if !inPlace || seen[e.key] {
			w.t.Fatalf("a command for %q is out of place in a batch for %q", e.lock.name, b.Fields)
		}
		seen[e.key] = true
		if command.Last {
			fields = fields[1:]
		}
		keepsItAlive := func(h queue.Heartbeat) bool { return h.Session == command.Session && h.Kind != queue.Close }
		if command.Kind != queue.Drop && !slices.ContainsFunc(b.Heartbeats, keepsItAlive) {
			w.t.Fatalf("a command for %q has no heartbeat among %v", e.lock.name, b.Heartbeats)
		}
	}
}

func (w *world) lose(p *packet) {
	w.packets = slices.DeleteFunc(w.packets, func(other *packet) bool { return other == p })
}

func (w *world) deliver(p *packet) {
	w.lose(p)
	g := p.group
	awaited := g.inFlight[p.node] != nil && g.inFlight[p.node].batch == p.batch
	switch {
	case p.kind == requestPacket:
		w.serve(p)
		return
	case p.kind == pushPacket:
		g.Pushed(p.node, p.push, p.vote, w.state(g, p.node), w.now)
	case awaited:
		g.inFlight[p.node] = nil
		g.Replied(p.node, p.reply, p.vote, w.state(g, p.node), w.now)
	}
	w.work(g)
}

func (w *world) serve(request *packet) {
	n := w.nodes[request.node]
	reply := *request
	reply.reply = n.run(request.batch, w.now)
	if reply.reply == nil {
		return
	}
	reply.kind = replyPacket
	reply.leftAt = w.now
	reply.vote = quorum.Vote{State: n.state(w.now)}
	w.publish(request.node)
	w.packets = append(w.packets, &reply)
	w.check()
}

// publish sends a node's pushes on their way.
func (w *world) publish(node int) {
	n := w.nodes[node]
	for _, push := range n.model.TakePushes() {
		g := w.groups[push.Group]
		if n.inQuarantine(w.now) || g.unsubscribed[node] {
			continue
		}
		p := &packet{kind: pushPacket, group: g, node: node, leftAt: w.now, push: push.Push}
		p.vote = quorum.Vote{State: n.state(w.now)}
		w.packets = append(w.packets, p)
	}
}

// fail gives up on the batch in flight, which may still run.
func (w *world) fail(g *group, node int, err error) {
	if g.inFlight[node] != nil {
		g.inFlight[node] = nil
		g.Failed(node, err, false, w.now)
		w.work(g)
	}
}

// run lets time pass, delivering packets in order over the links that work.
func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now < end; {
		next := end
		for _, p := range w.packets {
			next = min(next, p.arrival())
		}
		for _, g := range w.groups {
			if !g.paused {
				next = min(next, g.wakeAt)
			}
		}
		w.now = max(w.now+1, next)
		for _, p := range slices.Clone(w.packets) {
			if p.arrival() <= w.now {
				w.deliver(p)
			}
		}
		for _, g := range w.groups {
			if !g.paused && g.wakeAt <= w.now {
				w.work(g)
			}
		}
	}
}

func (p *packet) arrival() clock.Time {
	if p.group.paused || p.group.severed[p.node] {
		return clock.Never
	}
	return p.leftAt.Add(hop + p.group.delays[p.node])
}
