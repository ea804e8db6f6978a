package record

import (
	"strconv"

	"github.com/quorate/quorate/internal/clock"
	"github.com/quorate/quorate/internal/script"
)

const (
	// WatchersInRecord is how many watchers a record has room for. Further ones overflow into a set.
	WatchersInRecord = 6
	// NotificationsPerBatch is how many of those further ones a batch notifies, which keeps
	// a script to a few milliseconds.
	NotificationsPerBatch = 250
	// relays is how many of the notified groups are asked to have the rest notified.
	relays = 2

	// longestWatch is how long a group watches at most, without a read.
	longestWatch = 2 * longestKeepAlive
	// pruneSize is how many expired watches a new one clears away.
	pruneSize = 4

	channelPrefix  = "latches:"
	watchersPrefix = "watchers:"
	overflowMark   = "+"
	relayPrefix    = ">"
)

// Channel names the channel on which nodes notify a group about the latches that it watches.
func Channel(group script.GroupID) string { return channelPrefix + group.String() }

// watchersKey names the sorted set of a latch's watchers that its record has no room for.
func watchersKey(name string) string { return watchersPrefix + name }

// Watching takes a ReadAndRenew or an Accept. If the round is running after that,
// the node sends the group the latch's next Notification.
func Watching(call Call) Call {
	call.Args = append(call.Args, "watch")
	return call
}

// Unwatch ends the group's watch on a latch.
func Unwatch(name string) script.TypedCall[script.None] {
	call := repairCall("unwatch", recordWeight, Prefix.Field(name))
	call.Keys = []string{watchersKey(name)}
	return script.WithoutResult(call)
}

// Relay has the node notify more of the watchers that a RelayRequest is about.
func Relay(request RelayRequest) script.TypedCall[script.None] {
	return script.WithoutResult(script.Call{
		Module:    "latch.overflow",
		Function:  "relay",
		Args:      []string{Prefix.Field(request.Name), strconv.FormatInt(int64(request.ChangedAt), 10)},
		Keys:      []string{watchersKey(request.Name)},
		SharedKey: IndexKey,
		Weight:    script.MaxWeight / 2,
	})
}

// A Push is what a node sends to a group unasked.
type Push struct {
	Notifications []Notification
	RelayRequests []RelayRequest
}

// A Notification is about a latch whose header has changed, or that has got its last arrival.
type Notification struct {
	Name     string
	Accepted Ballot
	// Complete is the round, if the node has all its arrivals, is settled on
	// Accepted, and is caught up. Otherwise it is zero.
	Complete Round
}

// A RelayRequest says that a latch has more watchers than one batch could notify.
type RelayRequest struct {
	Name      string
	ChangedAt clock.NodeTime
}

// ParsePush decodes a push. It returns nothing for one that is not from the script.
func ParsePush(text string) (push Push) {
	s := script.Scanner{Rest: text}
	for s.More() {
		if s.Skip(relayPrefix) {
			push.RelayRequests = append(push.RelayRequests, scanRelayRequest(&s))
		} else {
			push.Notifications = append(push.Notifications, scanNotification(&s))
		}
	}
	if s.Bad {
		return Push{}
	}
	return push
}

func scanNotification(s *script.Scanner) (n Notification) {
	if !s.Skip(string(noTag) + " ") {
		n.Complete = scanRound(s)
	}
	n.Accepted = scanBallot(s)
	n.Name = scanSized(s)
	return n
}

func scanRelayRequest(s *script.Scanner) (request RelayRequest) {
	request.ChangedAt = clock.NodeTime(s.Number(' '))
	request.Name = scanSized(s)
	return request
}

// scanSized takes a length, a space, and a text of that length.
func scanSized(s *script.Scanner) string { return s.Take(int(s.Number(' '))) }
