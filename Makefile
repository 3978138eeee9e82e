.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: $(shell sed -n "s/^\([a-z0-9-]*\):.*/\1/p" $(MAKEFILE_LIST))

# Everything is compiled in one of two ways, plain or with the race detector, so that the
# targets share Go's build cache. RACE= turns the detector off.
export CGO_ENABLED := 0
# Releases need -trimpath. With it everywhere they share that cache too, as do all checkouts.
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)
# By default the race detector holds every program up for a second as it exits.
export GORACE := atexit_sleep_ms=0
DETECTOR := $(if $(shell command -v "$$(go env CC)"),-race)
test-unit test-race: RACE = $(DETECTOR)
CHECKED_GO = CGO_ENABLED=$(if $(RACE),1,0) go

TEST_BIN = $(CURDIR)/build/test-bin$(RACE)
# Only a debugger needs DWARF, and writing it is much of a link's time.
BUILD_TEST_BIN = $(CHECKED_GO) build $(RACE) -ldflags=-w -o "$(TEST_BIN)/" ./cmd/... && \
	go build -ldflags=-w -o "$(TEST_BIN)/" github.com/nats-io/nats-server/v2
# Go's test cache cannot see the programs that a test starts, hence -count=1. The linter runs vet.
# Tests mostly wait, so more run at once than there are cores.
GO_TEST = LULLWAKE_TEST_BIN="$(TEST_BIN)" $(CHECKED_GO) test $(RACE) -count=1 -vet=off -timeout=30m -parallel=12
# Taken as typed, so that a $ in the pattern is not make's. It wins over a target's own.
export TEST_PATTERN := $(value RUN)
PICK := $(if $(TEST_PATTERN),-run "$$TEST_PATTERN")

# Go links a test afresh for each run, unless it finds the last one's binary. Names in a folder must differ.
keep = -ldflags=-s -o build/tests/$(1)$(RACE)/
with-tests = $(shell go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' $(1))
# The longest go first, so that the others fill their waits.
SYSTEM_PACKAGES = $(filter-out %/bench/load,$(call with-tests,$(addprefix ./test/,system/sessions system/cli system/dev ...)))
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= build/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
# The linter's cache holds absolute paths. With those of another checkout, it misses the nolint comments.
export GOLANGCI_LINT_CACHE := $(shell go env GOCACHE)-golangci$(subst /,-,$(CURDIR))
WORKFLOWCHECK := build/tools/workflowcheck-0.6.0/bin/workflowcheck
SHELLCHECK ?= build/tools/shellcheck-0.11.0/bin/shellcheck
WEB_TOOLS := .ci/web/node_modules/.bin
XTERM_FILES := xterm/lib/xterm.mjs xterm/css/xterm.css xterm/LICENSE addon-fit/lib/addon-fit.mjs
XTERM_COPY := services/gateway/internal/dashboard/web/xterm
PYTHON_TOOLS := build/tools/python-tools/installed
PYTHON := $(CURDIR)/$(dir $(PYTHON_TOOLS))bin/python3
TS_SDK := sdk/typescript/node_modules/.bin
TS_EXAMPLE := examples/coding-agent/node_modules/.bin
DIST ?= dist
RESTIC := build/tools/restic-0.18.1/bin/restic
TEMPORAL_CLI := build/tools/temporal-cli-1.7.0/bin/temporal

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build every program into bin/
	go build -o bin/ ./cmd/...

images: ## Build every image into build/images; takes VERSION, REGISTRY, PLATFORMS and PUSH=true
	@go run ./test/cmd/images -version="$$VERSION" -registry="$$REGISTRY" -platforms="$$PLATFORMS" -push="$${PUSH:-false}"

dist: ## Build the CLI's archives and their checksums into dist/; takes VERSION and PLATFORMS
	@go run ./test/cmd/dist -version="$$VERSION" -platforms="$$PLATFORMS"

dist-python: $(PYTHON_TOOLS) ## Build the Python package into dist/
	cd sdk/python && "$(PYTHON)" -m hatchling build --directory "$(abspath $(DIST))"

dist-typescript: $(TS_SDK) ## Build the npm package into dist/
	mkdir -p "$(DIST)"
	cd sdk/typescript && npm pack --loglevel=warn --pack-destination "$(abspath $(DIST))"

generate: $(PYTHON_TOOLS) $(TS_SDK) ## Write the SDKs' types from the OpenAPI file, the synchronous Python client, and the Go for envd's messages
	"$(PYTHON)" sdk/python/scripts/generate.py
	node sdk/typescript/scripts/generate.js
	go run ./test/cmd/protos services/gateway/internal/e2b/envd/spec

demo: ## Run a session that works, sleeps, wakes and closes
	go build -o bin/ ./cmd/lullwake
	@go run ./test/cmd/demo bin/lullwake

test: test-unit test-system ## Unit and system tests; RUN=pattern picks tests, here and below

test-unit: ## Unit tests, the simulation and the replays, with the race detector
	@GOWORK=off $(GO_TEST) -p 4 $(call keep,services) $(filter-out $(call with-tests,./internal/...),$(call with-tests,./services/... ./...)) $(PICK)
	@GOWORK=off $(GO_TEST) -p 4 $(call keep,internal) $(call with-tests,./internal/...) $(PICK)

# Dozens of servers start, and the collector would take a tenth of their time.
test-system test-race: export GOGC := 400
test-system: temporal test-binaries ## The real services, NATS and Temporal, with local sandboxes
	@$(GO_TEST) -p 2 $(call keep,system) $(SYSTEM_PACKAGES) $(PICK)

test-race: temporal ## The system tests, with the race detector in the services too
	$(BUILD_TEST_BIN)
	@$(GO_TEST) -p 1 -parallel=8 $(call keep,system) $(SYSTEM_PACKAGES) $(PICK)

test-sdk: temporal test-binaries ## Install both SDKs, and run their scenarios, docs and examples on lullwake dev
	@$(GO_TEST) -tags interop ./test/interop/sdks $(PICK)

test-floods: temporal test-binaries ## Floods, hostile sandboxes, full storage and lost streams, at a small size
	$(GO_TEST) ./test/bench/load $(PICK)

check-all: ## Every check there is, as each night and before a release; .ci/run is the part that each change needs
	@.ci/timed lint typecheck test-unit test-race test-floods sabotage demo test-interop test-cluster test-e2b test-upgrade chaos-short

test-session: export KUBECONFIG = $(CURDIR)/build/kubeconfig
test-session: temporal test-binaries cluster-up ## The provider's conformance and one whole session, on the test cluster
	$(GO_TEST) -tags cluster ./test/cluster/conformance
	$(GO_TEST) -tags cluster -run '^TestOneWholeSession$$' ./test/system/sessions

# One package at a time, since some disturb the whole cluster.
test-cluster: export LULLWAKE_TEST_PODS := $(if $(KUBECONFIG),,1)
test-cluster: temporal test-binaries $(if $(KUBECONFIG),,cluster-up) ## The tests that need pods, on the test cluster or that of $KUBECONFIG
	@KUBECONFIG="$(if $(filter /%,$(KUBECONFIG)),,$(CURDIR)/)$(or $(KUBECONFIG),build/kubeconfig)" $(GO_TEST) -v -p 1 $(shell .ci/tagged cluster) $(PICK)

test-interop: typecheck-typescript temporal test-binaries ## Tests against other people's tools, which it installs
	command -v temporal >/dev/null || $(MAKE) $(TEMPORAL_CLI)
	@PATH="$$PATH:$(CURDIR)/$(dir $(TEMPORAL_CLI))" $(GO_TEST) -p 2 $(shell .ci/tagged interop) $(PICK)

test-e2b: temporal test-binaries cluster-up ## E2B's SDKs and three frameworks, on the test cluster
	KUBECONFIG="$(CURDIR)/build/kubeconfig" $(GO_TEST) -tags interop,cluster ./test/interop/e2b $(PICK)

test-upgrade: temporal test-binaries cluster-up ## Take over the sessions of the last release, with local sandboxes and with pods
	$(GO_TEST) -tags upgrade -run OfTheRelease ./test/upgrade
	KUBECONFIG="$(CURDIR)/build/kubeconfig" $(GO_TEST) -tags upgrade,cluster -run OfTheRelease ./test/upgrade

chaos: temporal cluster-up ## Work under faults, checked from outside; writes build/chaos.json. SEED=n picks the seed
	go run ./test/cmd/chaos -seed $(or $(SEED),1) $(CHAOS)

# A sabotaged run ends as soon as all its sabotages are caught. Those of one run do not hide each other.
chaos-short: temporal cluster-up ## Each kind of fault once; then sabotaged builds, which the checker must catch
	go run ./test/cmd/chaos -seed $(or $(SEED),1) -commands 300 -faults 32 -sessions 8 -active 4
	for promises in once,order,input-lost,thaw,collect input-twice,doze,stow,spare,cleanup spare-twice; do \
		go run ./test/cmd/chaos -sabotage $$promises -commands 1500 -faults 0 -sessions 4 -active 4 -patience 15s || exit 1; \
	done

COMPARE = $(GO_TEST) -v -timeout=4h -tags cluster -run '^$$' -bench All -benchtime 1x ./test/bench/compare -parts "$$TEST_PATTERN" -restic "$(CURDIR)/$(RESTIC)"
# The benchmark runs in the node's network, from which nothing can be fetched.
bench bench-short: build/tools/python-kernel/installed $(PYTHON_TOOLS) $(RESTIC) $(WEB_TOOLS) test/interop/e2b/testdata/node_modules/.bin
bench: export LULLWAKE_TEST_CLUSTER := bench
bench: typecheck-typescript temporal test-binaries ## Measure beside the baselines, on a cluster of its own; writes build/bench.json. RUN=pattern picks parts
	trap 'go run ./test/cmd/cluster down' EXIT; go run ./test/cmd/cluster up && KUBECONFIG="$(CURDIR)/build/kubeconfig-bench" $(COMPARE) $(BENCH)

bench-short: typecheck-typescript temporal test-binaries cluster-up ## The same with three runs of each, on the test cluster; BENCH=flags changes it
	KUBECONFIG="$(CURDIR)/build/kubeconfig" $(COMPARE) -runs 3 -share 0.25 -services node -over direct $(BENCH)

bench-docs: ## Put the last measurements' table and chart in docs/performance.md
	cp build/bench.svg docs/images/
	sed -i -e '/<!-- bench -->/,/<!-- \/bench -->/{/^|/d}' -e '/<!-- bench -->/r build/bench.md' docs/performance.md

test-load: temporal test-binaries ## The tests of test-floods at full size
	$(GO_TEST) -v -timeout=3h $(PICK) ./test/bench/load -full

simulate: ## Take the core and the vault through millions of random steps; SEED=n repeats a run
	go test -v -count=1 -timeout=1h -run Simulation ./internal/session -rapid.checks=11500 -rapid.seed=$(or $(SEED),0)
	go test -v -count=1 -timeout=1h -run Simulation ./internal/vault -runs=2000 -seed=$(or $(SEED),0)

sabotage: ## Plant faults in the core and the vault, each of which a simulation must catch
	$(GO_TEST) -run TestTheSimulationCatchesSabotage ./test/chaos -plant

histories: temporal test-binaries ## Record the workflow histories that the current version lacks
	$(GO_TEST) -v -run 'TestRecord$$' ./test/upgrade -record

lint: lint-typescript $(GOLANGCI_LINT) $(WORKFLOWCHECK) $(SHELLCHECK) $(WEB_TOOLS) $(PYTHON_TOOLS) ## Lint the Go, under each build tag, the Python, the TypeScript, the JavaScript and the shell scripts
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --diff .
	"$(PYTHON)" sdk/python/scripts/generate.py --check
	$(WEB_TOOLS)/eslint --config .ci/web/eslint.config.js --max-warnings 0 .
	$(SHELLCHECK) .ci/run .ci/tagged .ci/timed $$(find deploy examples -name '*.sh')
	$(WORKFLOWCHECK) -test=false ./services/worker
	$(GOLANGCI_LINT) run ./... ./test/...
	$(GOLANGCI_LINT) run --build-tags cluster,upgrade ./test/...
	$(GOLANGCI_LINT) run --build-tags interop,upgrade ./test/...

# The linter reads the types of the built package.
lint-typescript: typecheck-typescript
	node sdk/typescript/scripts/generate.js --check
	$(TS_SDK)/prettier --log-level warn --check 'sdk/typescript/{.,scripts}/*.js' '{sdk/typescript/{src,test},examples/coding-agent/src}/**/*.ts'
	$(TS_SDK)/eslint --config sdk/typescript/eslint.config.js --max-warnings 0 sdk/typescript examples/coding-agent

typecheck-typescript: $(TS_SDK) $(TS_EXAMPLE)
	$(TS_SDK)/tsc --build sdk/typescript/test examples/coding-agent

typecheck: typecheck-typescript $(WEB_TOOLS) $(PYTHON_TOOLS) ## Check the types of what ships: the Go, the Python, the TypeScript and the JavaScript
	GOWORK=off go build ./...
	"$(PYTHON)" -m mypy
	$(WEB_TOOLS)/tsc --project services/gateway/internal/dashboard
	for file in $(XTERM_FILES); do cmp .ci/web/node_modules/@xterm/$$file $(XTERM_COPY)/$${file##*/} || exit; done

xterm: $(WEB_TOOLS) ## Copy the dashboard's terminal from the release that .ci/web/package.json names
	cd .ci/web/node_modules/@xterm && cp $(XTERM_FILES) "$(CURDIR)/$(XTERM_COPY)" && cp addon-fit/LICENSE "$(CURDIR)/$(XTERM_COPY)/LICENSE.addon-fit"

cluster-up: ## Start a one-node Kubernetes with agent-sandbox, and write build/kubeconfig
	go run ./test/cmd/cluster up

cluster-down: ## Remove that cluster
	go run ./test/cmd/cluster down

# The first build of Temporal takes minutes, which must not count against a test's time limit.
temporal:
	@go run ./test/cmd/temporal

test-binaries:
	$(BUILD_TEST_BIN)

build/tools/golangci-lint-%/bin/golangci-lint:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/golangci-lint-$*" --channel conda-forge golangci-lint=$*; \
	else \
		GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*; \
	fi

%/node_modules/.bin: %/package-lock.json
	npm ci --prefix $* --no-audit --no-fund
	touch $@

build/tools/shellcheck-%/bin/shellcheck:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or give make SHELLCHECK=/path/to/shellcheck." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/shellcheck-$*" --channel conda-forge shellcheck=$*

build/tools/restic-%/bin/restic:
	@command -v micromamba >/dev/null || { echo "The benchmark needs micromamba, with which to install restic." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/restic-$*" --channel conda-forge restic=$*

# An environment cannot be moved into place, so a copy of its list says that it is whole.
build/tools/python-%/installed: .ci/python/%.txt
	@cmp -s $< $@ || command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Python and its tools." >&2; exit 1; }
	@cmp -s $< $@ || { rm -rf $(@D) && micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge --file $<; }
	@cp $< $@

build/tools/workflowcheck-%/bin/workflowcheck:
	GOBIN="$(CURDIR)/$(@D)" go install go.temporal.io/sdk/contrib/tools/workflowcheck@v$*

# The CLI's go.mod has a replace directive, so go install cannot build it.
build/tools/temporal-cli-%/bin/temporal:
	@command -v micromamba >/dev/null || { echo "These tests need the temporal CLI on PATH, or micromamba to install it." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/temporal-cli-$*" --channel conda-forge temporalio-cli=$*
