GOLANGCI_VERSION := v2.15.0
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
MODULES := . bench examples/gocron

SCHEDULES := 1000
SOAK_SCHEDULES := 100000
SOAK_DURATION := 10m
SOAK_NODES := 3

.PHONY: test properties soak soak-simulated soak-real scale mutants compat lint demo bench bench-features test-bench test-gocron

# Simulated nodes spend most of their time in the Lua interpreter, which the race detector
# need not watch. Through GOFLAGS, the programs that tests build share the tests' build cache.
TEST_GOFLAGS := -race -gcflags=all=-dwarf=false -gcflags=github.com/yuin/gopher-lua/...=-race=false

# Every test, with the race detector. Those that need real servers start their own.
# Vetting is left to lint.
test:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	GOFLAGS="$$(go env GOFLAGS) $(TEST_GOFLAGS)" go test -vet=off $(ARGS) ./...

# The tests of the benchmarks' harness. Compiling etcd's client with the race
# detector would take over a minute of CPU.
test-bench:
	cd bench && go test $(ARGS) ./...

# The gocron example is a module of its own, so that quorate does not depend on gocron.
test-gocron:
	cd examples/gocron && go test $(ARGS) ./...

# The guarantees under random schedules of faults, on simulated nodes. `make test`
# runs fewer of them, because the race detector slows the Lua interpreter down.
properties:
	go test ./proptest/properties -v -count 1 -timeout 0 -schedules $(SCHEDULES) $(ARGS)

soak: soak-simulated soak-real

soak-simulated:
	@$(MAKE) --no-print-directory properties SCHEDULES=$(SOAK_SCHEDULES)

# Kills, freezes and restarts real servers and real client processes.
soak-real:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	go test ./proptest/soak -v -count 1 -timeout 0 -duration $(SOAK_DURATION) -nodes $(SOAK_NODES) $(ARGS)

# The latch's scale tests at their full sizes, with the figures that they log.
scale:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	QUORATE_FULL_SCALE=1 go test ./latch ./recipe/semaphore -run Scale -v -count 1 -parallel 1 $(ARGS)

# Removes one safety rule at a time, and reports which test notices.
mutants:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	go run ./internal/testkit/mutants $(ARGS)

# Runs tests on other versions of Redis, on Valkey and on Kvrocks.
compat:
	scripts/compat.sh $(ARGS)

# What lint compiles is never run, and optimising it would take more than twice as long.
LINT_GOFLAGS := '-gcflags=github.com/quorate/quorate/...=-N -l -dwarf=false'

lint: export GOFLAGS := $(shell go env GOFLAGS) $(LINT_GOFLAGS)
lint: $(GOLANGCI)
	scripts/luacheck.sh
	GOOS=darwin go build ./...
	GOOS=windows go build ./...
	@for module in $(MODULES); do \
		(cd $$module && go vet ./... && "$(CURDIR)/$(GOLANGCI)" run --config "$(CURDIR)/.golangci.yml" ./...) || exit; \
	done

# Needs only Go. With QUORATE_ADDRS set, it runs on those servers.
demo:
	go run ./examples/demo

# quorate against other libraries, and in a fleet of thousands of groups.
bench:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	etcd=$$(scripts/etcd.sh) && export QUORATE_ETCD="$$etcd" && \
	cd bench && go run . $(ARGS)

# Go benchmarks of the other features, as in ARGS='-bench Token/nodes=3 -count 10'.
bench-features:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	cd bench && go test -run '^$$' -bench . -timeout 0 $(ARGS)

$(GOLANGCI):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
