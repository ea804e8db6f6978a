package main

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
)

// A contender is a library in one configuration. Each call of locks or latches
// makes a client: connections of its own, which last until the process exits.
type contender struct {
	name    string
	about   string
	kind    kind
	locks   func(context.Context, servers) (lockClient, error)
	latches func(context.Context, servers) (latchClient, error)
}

type kind int

const (
	ours            kind = iota
	rival                // on all nodes, as we are: the fastest one is "the best"
	backgroundRival      // a rival whose unlock returns at once
	inProcess            // shows what the harness costs
	oneRedis             // for reference: it survives no failure
	oneEtcd              // likewise
)

// servers tells a contender where to connect.
type servers struct {
	Redis     []string
	Etcd      string
	Namespace string // new for each trial
}

// sharedName is the lock of the rows that have only one.
func (s servers) sharedName() string { return s.Namespace }

const quorateName = "quorate"

var lockContenders = []contender{
	{name: quorateName, kind: ours, locks: quorateLocks(), about: "defaults"},
	{
		name:  "redsync-default",
		kind:  rival,
		locks: redsyncLocks(viaGoRedis(pooled)),
		about: "defaults, on go-redis's pool",
	},
	{
		name:  "redsync-rueidis",
		kind:  rival,
		locks: redsyncLocks(viaRueidis(fourConnections), failFast, retrySoon, neverGiveUp),
		about: "rueidis, fail-fast, retry after about 1 ms",
	},
	{
		name:  "redsync-rueidis-1conn",
		kind:  rival,
		locks: redsyncLocks(viaRueidis(oneConnection), failFast, retrySoon, neverGiveUp),
		about: "the same on one connection per node, for deeper pipelines",
	},
	{
		name:  "redsync-rueidis-waitall",
		kind:  rival,
		locks: redsyncLocks(viaRueidis(oneConnection), retrySoon, neverGiveUp),
		about: "the same without fail-fast",
	},
	{
		name:  "redsync-autopipeline",
		kind:  rival,
		locks: redsyncLocks(viaGoRedis(autoPipelined), failFast, retrySoon, neverGiveUp),
		about: "go-redis's AutoPipeline, fail-fast, retry after about 1 ms",
	},
	{
		name:  "redsync-fullduplex",
		kind:  rival,
		locks: redsyncLocks(viaGoRedis(fullDuplex), failFast, retrySoon, neverGiveUp),
		about: "the same with AutoPipeline's FullDuplex",
	},
	{name: "rueidislock", kind: oneRedis, locks: rueidisLocks, about: "one key per lock, NoLoopTracking"},
	{name: "bsm-redislock", kind: oneRedis, locks: bsmLocks, about: "AutoPipeline, retry after 1 ms"},
	{name: etcdName, kind: oneEtcd, locks: etcdLocks, about: "concurrency.Mutex, without fsync"},
}

var readerContenders = []contender{
	lockContenders[0],
	{
		name:  "quorate-own-names",
		kind:  ours,
		locks: quorateLocksApart,
		about: "quorate with each goroutine on a name of its own",
	},
}

var latchContenders = []contender{
	{name: quorateName, kind: ours, latches: quorateLatches, about: "defaults"},
	{
		name:    "redlock4j-way",
		kind:    rival,
		latches: counterLatches(everyNode, widelyPooled),
		about:   "a DECR-and-PUBLISH script sent to all nodes in parallel, on a pool of 64 connections each",
	},
	{
		name:    "redlock4j-way-pipelined",
		kind:    rival,
		latches: counterLatches(everyNode, autoPipelined),
		about:   "the same over AutoPipeline",
	},
	{
		name:    "redisson-way",
		kind:    oneRedis,
		latches: counterLatches(1, widelyPooled),
		about:   "that script on one node, on a pool of 64 connections",
	},
	{
		name:    "redisson-way-pipelined",
		kind:    oneRedis,
		latches: counterLatches(1, autoPipelined),
		about:   "the same over AutoPipeline",
	},
}

// distinct keeps the first contender of each name.
func distinct(contenders []contender) []contender {
	var kept []contender
	for _, c := range contenders {
		if !slices.ContainsFunc(kept, func(k contender) bool { return k.name == c.name }) {
			kept = append(kept, c)
		}
	}
	return kept
}

func (c contender) onOneNode() bool { return c.kind == oneRedis || c.kind == oneEtcd }

// A transport is a way to set up go-redis for one node.
type transport func(addr string) (redis.UniversalClient, error)

func pooled(addr string) (redis.UniversalClient, error) {
	return redis.NewClient(&redis.Options{Addr: addr}), nil
}

// widelyPooled has a connection for every goroutine of the count-down row.
func widelyPooled(addr string) (redis.UniversalClient, error) {
	return redis.NewClient(&redis.Options{Addr: addr, PoolSize: 64}), nil
}

func autoPipelined(addr string) (redis.UniversalClient, error) {
	return redis.NewClient(&redis.Options{Addr: addr}).AutoPipeline()
}

func fullDuplex(addr string) (redis.UniversalClient, error) {
	options := redis.DefaultBlockingAutoPipelineOptions()
	options.FullDuplex = true
	return redis.NewClient(&redis.Options{Addr: addr}).AutoPipelineWithOptions(options)
}
