package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/node"
)

// upkeepPeriod is a third of the default lease: one probe, and one renewal.
const upkeepPeriod = 10 * time.Second

func connectAndClose(ctx context.Context, s *site, size int) ([]figure, error) {
	var groups []*node.Group
	connecting, connectErr := timeEach(size, func(int) error {
		group, err := node.Connect(ctx, s.config)
		if err == nil {
			groups = append(groups, group)
		}
		return err
	})
	closing, closeErr := timeEach(len(groups), func(i int) error { return groups[i].Close() })
	return []figure{millis(connecting, "Connect"), millis(closing, "Close")}, errors.Join(connectErr, closeErr)
}

func idle(ctx context.Context, s *site, _ int) ([]figure, error) {
	return s.upkeep(ctx, upkeepPeriod)
}

// commandLines run in this order; each run puts a new name in place of NAME.
var commandLines = []string{
	"lock NAME -- true", "latch create NAME 1", "latch arrive NAME only", "latch wait NAME", "latch show NAME", "status", "ls",
}

func command(ctx context.Context, s *site, size int) ([]figure, error) {
	folder, err := os.MkdirTemp("", "quorate-bench")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	binary := filepath.Join(folder, "quorate")
	if output, err := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/quorate").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the command: %w: %s", err, output)
	}
	_, locksErr := s.hold(ctx, size, writing)
	_, latchesErr := s.createLatches(ctx, size)
	if err := errors.Join(locksErr, latchesErr); err != nil {
		return nil, err
	}

	var figures []figure
	for _, line := range commandLines {
		took, err := timeEach(11, func(i int) error {
			cmd := exec.CommandContext(ctx, binary, strings.Fields(strings.Replace(line, "NAME", "run"+strconv.Itoa(i), 1))...)
			// Only these, so that the user's own QUORATE_ settings cannot lead it elsewhere.
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "QUORATE_ADDRS=" + strings.Join(s.config.Addrs, ",")}
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("quorate %s: %w: %s", line, err, output)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		verb, _, _ := strings.Cut(line, " NAME")
		figures = append(figures, millis(took, verb))
	}
	return figures, nil
}
