GOLANGCI_VERSION := v2.15.0
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
MODULES := . bench

.PHONY: test lint demo bench

# Every test, with the race detector, against real servers that the tests start.
test:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	for module in $(MODULES); do (cd $$module && go test -race $(ARGS) ./...) || exit; done

lint: $(GOLANGCI)
	@for module in $(MODULES); do \
		(cd $$module && go vet ./... && "$(CURDIR)/$(GOLANGCI)" run --config "$(CURDIR)/.golangci.yml" ./...) || exit; \
	done

# Needs only Go. With QUORATE_ADDRS set, it runs on those servers.
demo:
	go run ./examples/demo

bench:
	@server=$$(scripts/redis-server.sh) && export QUORATE_REDIS_SERVER="$$server" && \
	cd bench && go run . $(ARGS)

$(GOLANGCI):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
