# docs/testing.md describes these targets.

MODULES := $(patsubst %/go.mod,%,$(wildcard ./go.mod */go.mod))
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sojourn
FUZZTIME ?= 10s

# each runs a command in every module, and fails at the end if it failed in any.
each = status=0; for module in $(MODULES); do (cd $$module && $(1)) || status=1; done; exit $$status

.PHONY: test test-modules build lint bench soak fuzz test-containers

test:
	@scripts/test.sh $(MAKE) --no-print-directory test-modules

# The tests mostly wait for servers, so more packages than cores run at a time.
test-modules:
	$(call each,go test -race -vet=off -count=1 -p 4 -timeout 15m $(ARGS) ./...)
	go test -vet=off -count=1 $(ARGS) ./internal/simulation # Without -race it gets through more seeds.

# build and lint pass -race only to reuse what the tests compiled.
build:
	$(call each,go build -race -o /dev/null ./... && go vet -race ./...)

lint:
	@scripts/install.sh lint
	$(call each,GOFLAGS="$$GOFLAGS -race" "$(CACHE)/golangci-lint/bin/golangci-lint" run --allow-parallel-runners ./...)

bench:
	@scripts/install.sh servers wrk
	cd bench && go run . $(ARGS)

soak:
	@scripts/install.sh servers
	SOJOURN_SOAK=1 SOJOURN_REQUIRE_SERVERS=1 go test -count=1 -timeout 60m $(ARGS) ./internal/faults/...
	SOJOURN_SOAK=1 go test -count=1 -timeout 60m $(ARGS) ./internal/simulation

fuzz:
	@scripts/fuzz.sh $(FUZZTIME)

test-containers:
	@scripts/test-containers.sh $(ARGS)
