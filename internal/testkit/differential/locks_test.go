package differential

import (
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/lock/queue"
	"github.com/quorate/quorate/internal/script"
)

// crowdSize is a number of commands for one lock that is more than a call has steps for.
const crowdSize = 100

// A lockHistory is what the groups remember of their locks.
type lockHistory struct {
	lastSerial queue.Serial
	sessions   [groups][2]queue.Heartbeat // the next for each; zero before the first
	entries    map[groupLock][]queue.Key
	cursors    map[string]script.Cursor // by lock
}

type groupLock struct {
	group script.GroupID
	name  string
}

func newLockHistory() lockHistory {
	return lockHistory{entries: map[groupLock][]queue.Key{}, cursors: map[string]script.Cursor{}}
}

func (h *history) nextSerial() queue.Serial {
	h.locks.lastSerial++
	return h.locks.lastSerial
}

// lockCommands has heartbeats for a group's sessions, and commands for several locks.
func (h *history) lockCommands(group script.GroupID) request {
	batch := &queue.Batch{Group: group, SentAt: clock.Time(h.seq), Heartbeats: h.heartbeats(group)}
	for _, i := range h.Perm(len(lockNames))[:h.IntN(len(lockNames)+1)] {
		batch.Fields = append(batch.Fields, queue.Prefix.Field(lockNames[i]))
		batch.Commands = append(batch.Commands, h.commands(groupLock{group: group, name: lockNames[i]}, batch)...)
		batch.Commands[len(batch.Commands)-1].Last = true
	}
	return request{Call: batch.Call(), learn: func(result script.Result) { h.learnFromLocks(batch, result) }}
}

// heartbeats returns one for each session. The first is never closed.
func (h *history) heartbeats(group script.GroupID) []queue.Heartbeat {
	sessions := &h.locks.sessions[group]
	for i, s := range sessions {
		if s.Session == 0 {
			sessions[i] = queue.Heartbeat{Kind: queue.Open, Session: h.nextSerial(), TTL: pick(h, ttls...)}
		}
	}
	heartbeats := slices.Clone(sessions[:])
	if h.oneIn(8) {
		heartbeats[1].Kind = queue.Close
	}
	return heartbeats
}

func (h *history) commands(lock groupLock, batch *queue.Batch) (commands []queue.Command) {
	session := pick(h, batch.Heartbeats...)
	if session.Kind == queue.Close {
		session = batch.Heartbeats[0]
	}
	if h.oneIn(100) {
		for range crowdSize {
			key := queue.NewKey(h.nodes.now, lock.group, h.nextSerial())
			join := queue.Command{Kind: queue.Join, Mode: queue.Read, Session: session.Session, Key: &key}
			commands = append(commands, join)
		}
		return commands
	}
	for _, key := range h.someEntries(lock) {
		command := queue.Command{
			Kind:    pick(h, queue.Wait, queue.Wait, queue.Hold, queue.Upgrade, queue.Drop, queue.Drop),
			Mode:    pick(h, queue.Read, queue.Write),
			Lingers: h.oneIn(4),
			Session: session.Session,
			Key:     &key,
		}
		if command.Kind == queue.Drop {
			command.Mode = pick(h, command.Mode, queue.KeepRevocation)
		}
		if command.Kind == queue.Wait && h.oneIn(4) {
			command.Kind = queue.Join // perhaps wrongly, as a late one may
		}
		commands = append(commands, command)
	}
	return commands
}

// someEntries returns distinct keys from the few newest.
func (h *history) someEntries(lock groupLock) (keys []queue.Key) {
	known := h.locks.entries[lock]
	if len(known) == 0 || h.oneIn(4) {
		ticket := h.nodes.now.Add(-pick(h, 0, 0, lease))
		known = append(known[max(0, len(known)-2):], queue.NewKey(ticket, lock.group, h.nextSerial()))
		h.locks.entries[lock] = known
	}
	for _, i := range h.Perm(len(known))[:min(len(known), pick(h, 1, 1, 1, 2, 3))] {
		keys = append(keys, known[i])
	}
	return keys
}

func (h *history) learnFromLocks(batch *queue.Batch, result script.Result) {
	reply, err := batch.Decode(result)
	h.note("refused locks", errors.Is(err, script.ErrFull))
	if err != nil {
		return
	}
	h.note("review due", reply.ReviewDue)
	h.note("out of steps", len(reply.Statuses) > 0 && len(reply.Statuses) < len(batch.Commands))
	for i, answer := range reply.Sessions {
		h.note("expired session", answer.Expired)
		h.note("inbox", len(answer.Pages) > 0)
		next := &h.locks.sessions[batch.Group][i]
		if answer.Expired || batch.Heartbeats[i].Kind == queue.Close {
			*next = queue.Heartbeat{}
		} else if !h.oneIn(4) { // or the reply is lost
			next.Kind = queue.Renew
			next.Pages += int64(len(answer.Pages))
		}
	}
	for _, status := range reply.Statuses {
		h.note("granted", status.Granted != 0)
		h.note("blocked", status.Blocker != "")
		h.note("revoked", status.Revoked)
	}
}

func (h *history) learnFromPage(page []queue.Notification) {
	for _, notification := range page {
		h.note("pushed grant", notification.Granted != 0)
		h.note("wanted", notification.Wanted)
		h.note("contested", notification.Contested)
		h.note("alarm", notification.Alarm > 0)
	}
}

func (h *history) lockRequest() request {
	name := pick(h, lockNames...)
	var keys []string
	for _, key := range h.someEntries(groupLock{group: script.GroupID(h.Uint64N(groups)), name: name}) {
		keys = append(keys, string(key[:]))
	}
	turnPage := func(page queue.Page) {
		h.locks.cursors[name] = page.Next
		h.note("second page of entries", page.Next != "")
	}
	now := uint64(h.nodes.now)
	value := queue.Value{Token: now, Key: queue.Key([]byte(keys[0])), Text: pick(h, "", "a b\x00\xff")}
	return pick(h,
		pick(h, ask(h, queue.Publish(name, value), nil), ask(h, queue.ReadFront(name), nil), ask(h, queue.IsBusy(name), nil)),
		ask(h, queue.Inspect(name, h.locks.cursors[name]), turnPage),
		ask(h, queue.Revoke(name, keys, pick(h, ttls...)), nil),
		ask(h, queue.RaiseToken(pick(h, 0, 7, now, now+uint64(time.Second.Microseconds())+1)), nil))
}
