package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// slowScript is the shortest call that the nodes log.
	slowScript    = time.Millisecond
	slowLogLength = 1_000_000
)

var scriptCommands = []string{"eval", "evalsha", "eval_ro", "evalsha_ro"}

// usage is what some servers have spent together.
type usage struct {
	cpu           time.Duration
	receivedBytes int
	sentBytes     int
	scriptCalls   int
	scriptTime    time.Duration
}

func (u usage) bytes() int { return u.receivedBytes + u.sentBytes }

func (u usage) plus(other usage) usage {
	return usage{
		cpu:           u.cpu + other.cpu,
		receivedBytes: u.receivedBytes + other.receivedBytes,
		sentBytes:     u.sentBytes + other.sentBytes,
		scriptCalls:   u.scriptCalls + other.scriptCalls,
		scriptTime:    u.scriptTime + other.scriptTime,
	}
}

func (u usage) minus(earlier usage) usage {
	return usage{
		cpu:           u.cpu - earlier.cpu,
		receivedBytes: u.receivedBytes - earlier.receivedBytes,
		sentBytes:     u.sentBytes - earlier.sentBytes,
		scriptCalls:   u.scriptCalls - earlier.scriptCalls,
		scriptTime:    u.scriptTime - earlier.scriptTime,
	}
}

// usage counts from the nodes' start. Each reading adds a few kilobytes to the next.
func (ns nodes) usage(ctx context.Context) (total usage, _ error) {
	for _, n := range ns {
		spent, err := nodeUsage(ctx, n.Admin())
		if err != nil {
			return usage{}, err
		}
		total = total.plus(spent)
	}
	return total, nil
}

func nodeUsage(ctx context.Context, admin *redis.Client) (usage, error) {
	// Redis 6.2 takes one section at a time.
	cpu := admin.InfoMap(ctx, "cpu")
	stats := admin.InfoMap(ctx, "stats")
	commands := admin.InfoMap(ctx, "commandstats")
	if err := errors.Join(cpu.Err(), stats.Err(), commands.Err()); err != nil {
		return usage{}, err
	}
	user, userErr := time.ParseDuration(cpu.Item("CPU", "used_cpu_user") + "s")
	system, systemErr := time.ParseDuration(cpu.Item("CPU", "used_cpu_sys") + "s")
	received, receivedErr := strconv.Atoi(stats.Item("Stats", "total_net_input_bytes"))
	sent, sentErr := strconv.Atoi(stats.Item("Stats", "total_net_output_bytes"))
	spent := usage{cpu: user + system, receivedBytes: received, sentBytes: sent}
	for _, command := range scriptCommands {
		line := commands.Item("Commandstats", "cmdstat_"+command)
		if line == "" {
			continue
		}
		var calls, microseconds int
		if _, err := fmt.Sscanf(line, "calls=%d,usec=%d", &calls, &microseconds); err != nil {
			return usage{}, err
		}
		spent.scriptCalls += calls
		spent.scriptTime += time.Duration(microseconds) * time.Microsecond
	}
	return spent, errors.Join(userErr, systemErr, receivedErr, sentErr)
}

// takeSlowScripts returns the lengths of the slow script calls since it was last called.
func (ns nodes) takeSlowScripts(ctx context.Context) ([]time.Duration, error) {
	var lengths []time.Duration
	for _, n := range ns {
		var entries *redis.SlowLogCmd
		_, err := n.Admin().TxPipelined(ctx, func(tx redis.Pipeliner) error {
			entries = tx.SlowLogGet(ctx, slowLogLength)
			tx.SlowLogReset(ctx)
			return nil
		})
		if err != nil {
			return nil, err
		}
		for _, entry := range entries.Val() {
			if slices.Contains(scriptCommands, strings.ToLower(entry.Args[0])) {
				lengths = append(lengths, entry.Duration)
			}
		}
	}
	return lengths, nil
}

// storedItems counts a node's keys, and the fields of its hashes.
func storedItems(ctx context.Context, admin *redis.Client) (int, error) {
	items, err := admin.DBSize(ctx).Result()
	if err != nil {
		return 0, err
	}
	hashes := admin.ScanType(ctx, 0, "", 10_000, "hash").Iterator()
	for key := range hashes.Vals(ctx) {
		fields, err := admin.HLen(ctx, key).Result()
		if err != nil {
			return 0, err
		}
		items += fields
	}
	return int(items), hashes.Err()
}
