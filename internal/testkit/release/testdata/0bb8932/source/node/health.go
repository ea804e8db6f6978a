package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/clock"
	"github.com/quorate/quorate/internal/testkit/release/testdata/0bb8932/source/internal/link"
)

// A health is a node's state, as the log words it.
type health string

const (
	isInService  health = "node is in service"
	isDown       health = "node is down"
	isSittingOut health = "node is sitting out"
	isCatchingUp health = "node is being caught up"
	isRetired    health = "node is retired"
)

// report logs a change in the node's health once, however often it is seen.
func (n *node) report(s *link.Standing) {
	trouble := cmp.Or(s.Down, s.Distrust[link.Latches])
	_, sitting := errors.AsType[sitOut](trouble)
	level, message := slog.LevelWarn, isDown
	switch {
	case errors.Is(trouble, errUnscheduled):
		return // a moment later it has been founded, or its sit-out has an end
	case trouble == nil && n.RetiredAt() != clock.Never:
		if n.logged != isDown {
			return // the keeper reports that, once it is sure that the node still answers
		}
		level, message, trouble = slog.LevelError, isRetired, link.ErrRetired
	case trouble == nil:
		level, message = slog.LevelInfo, isInService
	case sitting:
		message = isSittingOut
	case errors.Is(trouble, errCatchingUp):
		level, message = slog.LevelInfo, isCatchingUp
	}
	if message == n.logged {
		return
	}
	if n.logged == "" && trouble == nil {
		level = slog.LevelDebug
	}
	n.logged = message
	n.announce(level, message, trouble)
}

func (n *node) announce(level slog.Level, message health, trouble error) {
	attrs := []slog.Attr{slog.String("node", n.String())}
	if trouble != nil {
		attrs = append(attrs, slog.String("cause", trouble.Error()))
	}
	n.group.link.Logger.LogAttrs(context.Background(), level, string(message), attrs...)
	if observe := n.group.link.Observer.NodeChanged; observe != nil {
		observe(n.String(), trouble)
	}
}
