package queue_test

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
	"github.com/quorate/quorate/internal/testkit/queuemodel"
	"github.com/quorate/quorate/internal/testkit/redisproc"
	"github.com/quorate/quorate/internal/testkit/scriptnode"
)

const (
	groups = 3
	// tombstoneTTL is a lease with the allowance for drift.
	tombstoneTTL = scriptnode.Retention + scriptnode.Retention/50
)

var (
	lockNames = []string{"a", "b \x00;:|"}
	ttls      = []time.Duration{time.Second, 3 * time.Second}
)

// A request is one of those for which the machine sends commands.
type request struct {
	key     queue.Key
	ticket  clock.NodeTime
	name    string
	session *session
	mode    queue.Mode
}

// A session is a group's for one ttl. When it ends, the next takes its place.
type session struct {
	group     script.GroupID
	heartbeat queue.Heartbeat // its next
}

// A view is what the groups have been told, by replies and pushes.
type view struct {
	grants      map[queue.Serial]queue.Status
	revocations map[queue.Serial]int
	pages       map[queue.Serial][][]queue.Notification // by session
}

func newView() view {
	return view{
		grants:      map[queue.Serial]queue.Status{},
		revocations: map[queue.Serial]int{},
		pages:       map[queue.Serial][][]queue.Notification{},
	}
}

func (v view) takeReply(batch *queue.Batch, reply *queue.Reply) {
	for i, status := range reply.Statuses {
		if !status.Revoked {
			v.grants[queuemodel.SerialOf(*batch.Commands[i].Key)] = grantOf(status)
		}
	}
}

func (v view) takePush(t *rapid.T, push queue.Push) {
	v.pages[push.Session] = append(v.pages[push.Session], push.Page)
	if push.Number != int64(len(v.pages[push.Session])) {
		t.Fatalf("page %d is pushed as number %d", len(v.pages[push.Session]), push.Number)
	}
	for _, n := range push.Page {
		if n.Revoked {
			v.revocations[n.Serial]++
		} else {
			v.grants[n.Serial] = grantOf(n.Status)
		}
	}
}

func grantOf(s queue.Status) queue.Status {
	return queue.Status{Granted: s.Granted, Wanted: s.Wanted, Contested: s.Contested}
}

// A machine gives the same random calls to a node and to the model.
type machine struct {
	node      *scriptnode.Node
	pushes    scriptnode.Listener
	model     *queuemodel.Node
	nodeView  view
	modelView view

	sessions   []*session
	requests   map[queue.Serial]*request
	lastSerial queue.Serial
	sentAt     clock.Time
	hasCrowd   bool // so that calls may run out of steps
	anyDied    bool // of the entries
}

func newMachine(t *rapid.T, server *redisproc.Server, pushes scriptnode.Listener) *machine {
	pushes.Heard(t)
	m := &machine{
		node:      scriptnode.New(t, server),
		pushes:    pushes,
		model:     queuemodel.New(scriptnode.Epoch),
		nodeView:  newView(),
		modelView: newView(),
		requests:  map[queue.Serial]*request{},
	}
	for group := range script.GroupID(groups) {
		for _, ttl := range ttls {
			s := &session{group: 1 + group, heartbeat: queue.Heartbeat{TTL: ttl}}
			m.replace(s)
			m.sessions = append(m.sessions, s)
		}
	}
	return m
}

func (m *machine) nextSerial() queue.Serial {
	m.lastSerial++
	return m.lastSerial
}

func (m *machine) replace(s *session) {
	s.heartbeat = queue.Heartbeat{Kind: queue.Open, Session: m.nextSerial(), TTL: s.heartbeat.TTL}
}

func (m *machine) addRequest(r request) *request {
	serial := m.nextSerial()
	r.key = queue.NewKey(r.ticket, r.session.group, serial)
	m.requests[serial] = &r
	return &r
}

func (m *machine) drawRequest(t *rapid.T) *request {
	return m.addRequest(request{
		ticket:  scriptnode.Epoch + clock.NodeTime(rapid.IntRange(0, 3).Draw(t, "ticket")),
		name:    rapid.SampledFrom([]string{lockNames[0], lockNames[0], lockNames[1]}).Draw(t, "name"),
		session: m.drawSession(t),
		mode:    rapid.SampledFrom([]queue.Mode{queue.Read, queue.Write}).Draw(t, "mode"),
	})
}

func (m *machine) drawSession(t *rapid.T) *session {
	return m.sessions[rapid.IntRange(0, len(m.sessions)-1).Draw(t, "session")]
}

// someRequests returns a few of a group's.
func (m *machine) someRequests(t *rapid.T, group script.GroupID) (drawn []*request) {
	serials := slices.DeleteFunc(slices.Sorted(maps.Keys(m.requests)), func(serial queue.Serial) bool {
		return m.requests[serial].session.group != group
	})
	if len(serials) == 0 {
		return nil
	}
	for _, serial := range rapid.SliceOfNDistinct(rapid.SampledFrom(serials), 1, 4, rapid.ID).Draw(t, "requests") {
		drawn = append(drawn, m.requests[serial])
	}
	return drawn
}

func (m *machine) queueOf(name string) *queuemodel.Queue {
	return m.model.Queue(queue.Prefix.Field(name))
}

func (m *machine) drawCommand(t *rapid.T, r *request) queue.Command {
	kinds := []queue.Kind{queue.Wait, queue.Wait, queue.Drop}
	e := m.queueOf(r.name).Find(r.key)
	if e == nil {
		kinds = append(kinds, queue.Join)
	}
	// A dead entry has its grant until that is removed, and the rules leave open when that is.
	if e == nil || m.model.IsAlive(e) {
		kinds = append(kinds, queue.Hold, queue.Hold)
		if !m.hasCrowd { // an upgrade that is out of steps is asked for again, and not left to a review
			kinds = append(kinds, queue.Upgrade)
		}
	}
	command := queue.Command{Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Mode: r.mode}
	command.Lingers = rapid.IntRange(0, 3).Draw(t, "lingers") == 3
	switch command.Kind {
	case queue.Hold:
		command.Mode = rapid.SampledFrom([]queue.Mode{r.mode, queue.Read, queue.Write}).Draw(t, "mode")
	case queue.Upgrade:
		command.Mode = queue.Write
	case queue.Drop:
		command.Mode = rapid.SampledFrom([]queue.Mode{r.mode, queue.KeepRevocation}).Draw(t, "mode")
	case queue.Join, queue.Wait:
	}
	return command
}

// newBatch returns one with a command for each request, and heartbeats for their sessions.
func (m *machine) newBatch(group script.GroupID, requests []*request, command func(*request) queue.Command) *queue.Batch {
	m.sentAt++
	batch := &queue.Batch{Group: group, SentAt: m.sentAt}
	for _, name := range lockNames {
		before := len(batch.Commands)
		for _, r := range requests {
			if r.name != name {
				continue
			}
			c := command(r)
			c.Key = &r.key
			c.Session = r.session.heartbeat.Session
			batch.Commands = append(batch.Commands, c)
			if !slices.Contains(batch.Heartbeats, r.session.heartbeat) {
				batch.Heartbeats = append(batch.Heartbeats, r.session.heartbeat)
			}
		}
		if len(batch.Commands) > before {
			batch.Commands[len(batch.Commands)-1].Last = true
			batch.Fields = append(batch.Fields, queue.Prefix.Field(name))
		}
	}
	return batch
}

// run gives a batch to both. The model runs as many commands as the node has had time for.
func (m *machine) run(t *rapid.T, batch *queue.Batch) *queue.Reply {
	got := m.node.Commands(batch)
	limit := len(batch.Commands)
	if m.hasCrowd {
		limit = max(1, len(got.Statuses))
	}
	want := m.model.Run(batch, limit)
	m.nodeView.takeReply(batch, got)
	m.modelView.takeReply(batch, want)
	m.takePushes(t)

	if len(got.Statuses) != len(want.Statuses) {
		t.Fatalf("the node has run %d commands, want %d", len(got.Statuses), len(want.Statuses))
	}
	if !got.ReviewDue { // or the rest is to follow in notifications
		for i := range got.Statuses {
			m.compareStatus(t, *batch.Commands[i].Key, got.Statuses[i], want.Statuses[i])
		}
	}
	for i, sent := range batch.Heartbeats {
		if got.Sessions[i].Expired != want.Sessions[i].Expired {
			t.Fatalf("heartbeat %+v got %+v", sent, got.Sessions[i])
		}
		m.takeSessionReply(t, sent, got.Sessions[i])
	}
	return got
}

func (m *machine) compareStatus(t *rapid.T, key queue.Key, got, want queue.Status) {
	q := m.queueOf(m.requests[queuemodel.SerialOf(key)].name)
	isWaiting := !want.Revoked && q.Find(key) != nil && !q.Find(key).Granted
	if isWaiting {
		first := q.Grants()[0]
		if got.Alarm > m.model.Expiry(first).Sub(m.model.Now) {
			t.Fatalf("the alarm in %v comes after the first grant could die", got.Alarm)
		}
		want.Alarm = got.Alarm
		// Behind a writer, the node spares itself the search for the first waiter.
		mayNameNone := got.Blocker == "" && want.Blocker != first.Name()
		if first.Mode == queue.Write && (mayNameNone || isInTheWay(q, got.Blocker, q.Find(key))) {
			want.Blocker = got.Blocker
		}
	}
	if !m.agree(got, want) {
		t.Fatalf("%s got %+v, want %+v", key, got, want)
	}
}

func isInTheWay(q *queuemodel.Queue, name string, waiter *queuemodel.Entry) bool {
	return slices.ContainsFunc(q.Live(), func(e *queuemodel.Entry) bool {
		mayOnlyLinger := e.Granted && e.Lingers
		return e.Name() == name && e.IsAheadOf(waiter) && e.Conflicts(waiter) && !mayOnlyLinger
	})
}

// agree allows for one difference: the node does not ask whether those behind a writer are alive.
func (m *machine) agree(got, want queue.Status) bool {
	if m.anyDied && got.Wanted {
		want.Wanted = true
	}
	return got == want
}

// takeSessionReply checks that the reply has the pages that were pushed, and now and then loses it.
func (m *machine) takeSessionReply(t *rapid.T, sent queue.Heartbeat, reply queue.SessionReply) {
	s := m.sessions[slices.IndexFunc(m.sessions, func(s *session) bool { return s.heartbeat.Session == sent.Session })]
	if reply.Expired || sent.Kind == queue.Close {
		m.replace(s)
		return
	}
	unread := m.nodeView.pages[sent.Session][sent.Pages:]
	hasAll := len(reply.Pages) == len(unread)
	isPrefix := len(reply.Pages) == 0 || reflect.DeepEqual(reply.Pages, unread[:len(reply.Pages)])
	if !isPrefix || hasAll == reply.MorePages {
		t.Fatalf("the inbox has %+v, want %+v", reply, unread)
	}
	s.heartbeat.Kind = queue.Renew
	if len(reply.Pages) > 0 && rapid.Bool().Draw(t, "acknowledges") {
		s.heartbeat.Pages += int64(len(reply.Pages))
	}
}

func (m *machine) takePushes(t *rapid.T) {
	for _, message := range m.pushes.Heard(t) {
		push, ok := queue.ParsePush(message.Payload)
		if !ok {
			t.Fatalf("pushed %q", message.Payload)
		}
		for _, n := range push.Page {
			r := m.requests[n.Serial]
			channel := scriptnode.Namespace.Channel(queue.Channel(r.session.group))
			e := m.queueOf(r.name).Find(r.key)
			if message.Channel != channel || e.Session.Serial != push.Session || e.SentAt != n.SentAt {
				t.Fatalf("pushed %+v on %s, for %+v", push, message.Channel, e)
			}
		}
		m.nodeView.takePush(t, push)
	}
	for _, push := range m.model.TakePushes() {
		m.modelView.takePush(t, push.Push)
	}
}

func (m *machine) Command(t *rapid.T) {
	group := m.drawSession(t).group
	m.run(t, m.newBatch(group, m.someRequests(t, group), func(r *request) queue.Command { return m.drawCommand(t, r) }))
}

// Crowd has many requests join, for which the node needs several calls.
func (m *machine) Crowd(t *rapid.T) {
	like := *m.drawRequest(t)
	var requests []*request
	for range 90 {
		requests = append(requests, m.addRequest(like))
	}
	join := func(r *request) queue.Command { return queue.Command{Kind: queue.Join, Mode: r.mode} }
	for len(requests) > 0 {
		reply := m.run(t, m.newBatch(like.session.group, requests, join))
		requests = requests[len(reply.Statuses):]
		m.finishReviews(t)
	}
}

func (m *machine) Renew(t *rapid.T) {
	s := m.drawSession(t)
	m.run(t, &queue.Batch{Group: s.group, Heartbeats: []queue.Heartbeat{s.heartbeat}})
}

func (m *machine) Close(t *rapid.T) {
	s := m.drawSession(t)
	s.heartbeat.Kind = queue.Close
	m.anyDied = true
	m.run(t, &queue.Batch{Group: s.group, Heartbeats: []queue.Heartbeat{s.heartbeat}})
	for _, name := range lockNames { // no review is due for that
		m.revoke(t, name)
	}
}

func (m *machine) Revoke(t *rapid.T) {
	for _, r := range m.someRequests(t, m.drawSession(t).group) {
		m.revoke(t, r.name, r.key)
	}
}

func (m *machine) revoke(t *rapid.T, name string, keys ...queue.Key) {
	var texts []string
	for _, key := range keys {
		texts = append(texts, string(key[:]))
	}
	scriptnode.Do(m.node, queue.Revoke(name, texts, time.Second))
	m.model.Revoke(queue.Prefix.Field(name), keys, tombstoneTTL+time.Second)
	m.takePushes(t)
}

func (m *machine) Pass(t *rapid.T) {
	times := []time.Duration{time.Millisecond, 500 * time.Millisecond, 999 * time.Millisecond, tombstoneTTL}
	m.node.Pass(rapid.SampledFrom(times).Draw(t, "time"))
	m.model.Now = m.node.Now
	for _, q := range m.model.Queues {
		m.anyDied = m.anyDied || len(q.Live()) < len(q.Entries)
	}
	// Otherwise the next commands come before the reviews.
	if rapid.Bool().Draw(t, "is quiet") {
		return
	}
	m.Command(t)
}

// Evict deletes the index. The new incarnation then has what is left of the old one.
func (m *machine) Evict(t *rapid.T) {
	if m.node.Del(t.Context(), indexKey).Val() == 0 {
		return
	}
	before := m.node.Marker
	for _, name := range lockNames {
		_, _ = scriptnode.Try(m.node, queue.Inspect(name, ""))
	}
	if m.node.Marker.Since == before.Since {
		t.Fatalf("the node has not noticed")
	}
	returnToService(m.node)
	for _, q := range m.model.Queues {
		clear(q.Tombstones)
	}
	clear(m.model.Sessions)
	m.anyDied = true
}

func (m *machine) Rare(t *rapid.T) {
	switch rapid.SampledFrom([]string{"sweep", "revoke", "close", "evict"}).Draw(t, "event") {
	case "sweep":
		scriptnode.Do(m.node, script.Sweep())
		m.model.Run(&queue.Batch{}, 0)
		m.takePushes(t)
	case "revoke":
		m.Revoke(t)
	case "close":
		m.Close(t)
	case "evict":
		m.Evict(t)
	}
}

func (m *machine) finishReviews(t *rapid.T) {
	for calls := 0; m.run(t, &queue.Batch{Group: 1}).ReviewDue; calls++ {
		if calls > len(m.requests) {
			t.Fatalf("the reviews do not end")
		}
	}
}

func (m *machine) Check(t *rapid.T) {
	m.finishReviews(t)
	if !maps.Equal(m.nodeView.revocations, m.modelView.revocations) {
		t.Fatalf("told of the revocations %v, want %v", m.nodeView.revocations, m.modelView.revocations)
	}
	for _, name := range lockNames {
		grants := m.queueOf(name).Grants()
		if len(grants) > 1 && slices.ContainsFunc(grants, grants[0].Conflicts) {
			t.Fatalf("L1: conflicting entries of %q are granted", name)
		}
		for _, e := range m.queueOf(name).Live() {
			serial := queuemodel.SerialOf(e.Key)
			if !m.agree(m.nodeView.grants[serial], e.Grant()) || m.modelView.grants[serial] != e.Grant() {
				t.Fatalf("%s has %+v, but the node has told it %+v, and the model %+v",
					e.Key, e.Grant(), m.nodeView.grants[serial], m.modelView.grants[serial])
			}
		}
		m.compareEntries(t, name)
	}
}

func (m *machine) compareEntries(t *rapid.T, name string) {
	q := m.queueOf(name)
	var want []queue.Entry
	for _, e := range q.Live() {
		want = append(want, queue.Entry{
			Key:     string(e.Key[:]),
			Ticket:  m.requests[queuemodel.SerialOf(e.Key)].ticket,
			Mode:    e.Mode,
			SentAt:  e.SentAt,
			Expiry:  m.model.Expiry(e),
			Holding: e.Holding,
			Granted: e.Granted,

			Identity: scriptnode.IdentityOf(e.Session.Group),
		})
	}
	for key, expiry := range q.Tombstones {
		if q.IsRevoked(key) {
			want = append(want, queue.Entry{Key: string(key[:]), Expiry: expiry, Revoked: true})
		}
	}
	slices.SortFunc(want, byKey)

	got := inspect(m.node, name)
	for i, e := range got {
		if e.Revoked {
			got[i] = queue.Entry{Key: e.Key, Expiry: e.Expiry, Revoked: true}
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%q holds\n%+v, want\n%+v", name, got, want)
	}
}

// letGo drops every entry and closes every session, and reports whether that can leave no dead session.
func (m *machine) letGo(t *rapid.T) (isClean bool) {
	drop := func(r *request) queue.Command { return queue.Command{Kind: queue.Drop, Mode: r.mode} }
	for _, serial := range slices.Sorted(maps.Keys(m.requests)) {
		r := m.requests[serial]
		batch := m.newBatch(r.session.group, []*request{r}, drop)
		batch.Heartbeats = nil
		m.node.Commands(batch)
	}
	for _, s := range m.sessions {
		s.heartbeat.Kind = queue.Close
		m.node.Commands(&queue.Batch{Group: s.group, Heartbeats: []queue.Heartbeat{s.heartbeat}})
	}
	return !m.anyDied && m.model.Now.Sub(scriptnode.Epoch) < ttls[0]
}

// end checks that nothing is left, whether all let go or all die (L6).
func (m *machine) end(t *rapid.T) {
	letsGo := !m.hasCrowd && rapid.Bool().Draw(t, "all let go")
	if letsGo && m.letGo(t) && m.node.Stored() != nil {
		t.Fatalf("all have let go, and left %q", m.node.Stored())
	}
	left := sweepUntilEmpty(m.node)
	if left != nil {
		t.Fatalf("the sweeps have left %q", left)
	}
}

// L1, L3, L4: statuses, pushes, inboxes and stored queues are those of the plain rules.
func TestLockQueuesFollowTheModel(t *testing.T) {
	t.Parallel()
	server := redisproc.Start(t)
	pushes := scriptnode.Listen(t, server.Admin())
	rapid.Check(t, func(t *rapid.T) {
		m := newMachine(t, server, pushes)
		for range 9 {
			m.drawRequest(t)
		}
		actions := map[string]func(*rapid.T){
			"": m.Check, "command": m.Command, "another": m.Command, "a third": m.Command,
			"renew": m.Renew, "pass": m.Pass, "rare": m.Rare,
		}
		m.hasCrowd = rapid.Uint64().Draw(t, "has a crowd")%16 == 13 // seldom, as it takes long
		if m.hasCrowd {
			m.Command(t)
			m.Crowd(t)
			m.Crowd(t)
		}
		t.Repeat(actions)
		m.end(t)
	})
}
