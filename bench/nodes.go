package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/quorate/quorate/internal/testkit/redisproc"
)

// nodes are Redis servers that the benchmark started.
type nodes []*redisproc.Server

// startNodes returns those that it did start, also with an error.
func startNodes(n int) (nodes, error) {
	var started nodes
	for range n {
		server, err := redisproc.Launch(
			"--maxclients", "100000", // Redis lowers this to what its limit on open files allows
			"--tcp-backlog", "4096",
			"--slowlog-log-slower-than", strconv.FormatInt(slowScript.Microseconds(), 10),
			"--slowlog-max-len", strconv.Itoa(slowLogLength),
		)
		if err != nil {
			return started, err
		}
		started = append(started, server)
	}
	return started, nil
}

func (ns nodes) close() {
	for _, n := range ns {
		_ = n.Close()
	}
}

func (ns nodes) addrs() []string {
	var addrs []string
	for _, n := range ns {
		addrs = append(addrs, n.Addr())
	}
	return addrs
}

func (ns nodes) flush(ctx context.Context) (err error) {
	for _, n := range ns {
		err = errors.Join(err, n.Admin().FlushAll(ctx).Err())
	}
	return err
}

func (ns nodes) describe(ctx context.Context) string {
	version := ns[0].Admin().InfoMap(ctx, "server").Item("Server", "redis_version")
	return fmt.Sprintf("Redis %s on loopback, without persistence, sharing the cores with the clients. Nodes: %d.",
		version, len(ns))
}
