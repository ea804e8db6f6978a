package membership

import (
	"errors"
	"log/slog"
	"time"

	"github.com/quorate/quorate/internal/membership/planner"
	"github.com/quorate/quorate/internal/quorum"
)

// A logEntry is what the log says of a node's state.
type logEntry struct {
	level   slog.Level
	message string
	until   time.Time // of a quarantine
}

// logChange tells the log and the observer of a change in a node's state once, however often it is seen.
func (o *viewOwner) logChange(node int, state *quorum.NodeState) {
	cause := state.OutOfService()
	entry, ok := o.logEntryFor(node, state, cause)
	if !ok {
		return
	}
	if quarantine, ok := errors.AsType[*Quarantine](cause); ok {
		entry.until = quarantine.Until
	}

	last := o.logged[node]
	prolonged := !last.until.IsZero() && entry.until.Sub(last.until) > max(o.view.Lease()/2, time.Second)
	if entry.message == last.message && !prolonged {
		return
	}
	inServiceFromTheStart := last.message == "" && cause == nil
	if inServiceFromTheStart {
		entry.level = slog.LevelDebug
	}
	o.logged[node] = entry

	g := o.membership.group
	logNode(g, entry.level, entry.message, node, cause)
	g.Hooks.NodeChanged(g.Nodes[node].String(), cause)
}

// logEntryFor returns false for a state that the next probe is likely to overturn.
func (o *viewOwner) logEntryFor(node int, state *quorum.NodeState, cause error) (entry logEntry, ok bool) {
	lacksReadyAt := state.Marker.QuarantineEnd == 0 && !state.Foreign
	switch {
	case cause == nil:
		return logEntry{level: slog.LevelInfo, message: "node is in service"}, true
	case state.Down != nil || state.Full:
		return logEntry{level: slog.LevelWarn, message: "node is down"}, true
	case lacksReadyAt || errors.Is(cause, planner.ErrNoQuarantineEnd):
		return logEntry{}, false // its quarantine is about to get an end, or to be waived
	case errors.Is(cause, quorum.ErrRetired):
		answeredSince := o.view.SeenAt(node) > state.ExcludedAt // or else it may merely have restarted
		return logEntry{level: slog.LevelError, message: "node is retired"}, answeredSince
	case errors.Is(cause, planner.ErrCatchingUp):
		return logEntry{level: slog.LevelInfo, message: "node is being caught up"}, true
	}
	return logEntry{level: slog.LevelWarn, message: "node is sitting out"}, true
}

func (o *viewOwner) logSharedPrimary(node int, before, after *quorum.NodeState) {
	if before.SharedPrimary == nil && after.SharedPrimary != nil {
		logNode(o.membership.group, slog.LevelWarn, "node shares its primary", node, after.SharedPrimary)
	}
}

func logNode(g *quorum.Group, level slog.Level, message string, node int, cause error) {
	attrs := []slog.Attr{slog.String("node", g.Nodes[node].String())}
	if cause != nil {
		attrs = append(attrs, slog.String("cause", cause.Error()))
	}
	g.Hooks.Log(level, message, attrs...)
}
