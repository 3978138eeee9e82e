.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build images dist demo bench chaos simulate histories test-load chaos-short test test-cluster test-session test-interop check-all lint typecheck cluster-up cluster-down temporal test-binaries

# Everything is compiled in one of two ways, plain or with the race detector, so that the
# targets share Go's build cache. RACE= turns the detector off.
export CGO_ENABLED := 0
# Releases need -trimpath. With it everywhere they share that cache too, as do all checkouts.
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath)
# By default the race detector holds every program up for a second as it exits.
export GORACE := atexit_sleep_ms=0
RACE ?= $(if $(shell command -v "$$(go env CC)"),-race)
CHECKED_GO = CGO_ENABLED=$(if $(RACE),1,0) go

TEST_BIN = $(CURDIR)/build/test-bin$(RACE)
# Go's test cache cannot see the programs that a test starts, hence -count=1.
# Tests mostly wait, so more run at once than there are cores.
GO_TEST = LULLWAKE_TEST_BIN="$(TEST_BIN)" $(CHECKED_GO) test $(RACE) -count=1 -timeout=30m -parallel=8
# Taken as typed, so that a $ in the pattern is not make's.
export TEST_PATTERN := $(value RUN)
PICK := -run "$$TEST_PATTERN"

CLUSTER_PACKAGES := ./test/cluster/... $(addprefix ./test/,harness harness/cluster system/sessions system/cli system/dev)
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT ?= build/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
# The linter's cache holds absolute paths. With those of another checkout, it misses the nolint comments.
export GOLANGCI_LINT_CACHE := $(shell go env GOCACHE)-golangci$(subst /,-,$(CURDIR))
WORKFLOWCHECK := build/tools/workflowcheck-0.6.0/bin/workflowcheck
SHELLCHECK ?= build/tools/shellcheck-0.11.0/bin/shellcheck
WEB_TOOLS := .ci/web/node_modules/.bin
TEMPORAL_CLI := build/tools/temporal-cli-1.7.0/bin/temporal

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build every program into bin/
	go build -o bin/ ./cmd/...

images: ## Build every image into build/images; takes VERSION, REGISTRY, PLATFORMS and PUSH=true
	@go run ./test/cmd/images -version="$$VERSION" -registry="$$REGISTRY" -platforms="$$PLATFORMS" -push="$${PUSH:-false}"

dist: ## Build the CLI's archives and their checksums into dist/; takes VERSION and PLATFORMS
	@go run ./test/cmd/dist -version="$$VERSION" -platforms="$$PLATFORMS"

demo: ## Run a session that works, sleeps, wakes and closes
	go build -o bin/ ./cmd/lullwake
	@go run ./test/cmd/demo bin/lullwake

test: temporal test-binaries ## Unit and end-to-end tests on local sandboxes; RUN=pattern picks tests
	GOWORK=off $(GO_TEST) $(PICK) ./...
	$(GO_TEST) -p 1 $(PICK) ./test/...

check-all: ## Every check there is, as before a release; .ci/run is the part that each change needs
	@.ci/timed lint typecheck test demo test-interop test-cluster chaos-short

test-session: temporal test-binaries cluster-up ## One whole session on the test cluster
	KUBECONFIG="$(CURDIR)/build/kubeconfig" $(GO_TEST) -v -tags cluster -run '^TestOneWholeSession$$' ./test/system/sessions

# The services meet the race detector in make test; here it would only double the time.
test-cluster test-interop: RACE =
test-cluster: temporal test-binaries $(if $(KUBECONFIG),,cluster-up) ## End-to-end tests on Kubernetes: the test cluster, or that of $KUBECONFIG
	KUBECONFIG="$${KUBECONFIG:-$(CURDIR)/build/kubeconfig}"; \
	case "$$KUBECONFIG" in /*) ;; *) KUBECONFIG="$(CURDIR)/$$KUBECONFIG" ;; esac; export KUBECONFIG; \
	LULLWAKE_TEST_PODS=$(if $(KUBECONFIG),,1) $(GO_TEST) -v -p 1 -tags cluster $(PICK) $(CLUSTER_PACKAGES) && \
	$(GO_TEST) -v -tags cluster -run "$${TEST_PATTERN:-OnKubernetes}" ./test/system/telemetry

test-interop: temporal test-binaries ## Tests against other people's tools, which it installs
	$(GO_TEST) -p 1 -tags interop $(PICK) ./test/interop/...
	$(GO_TEST) -tags interop -run "$${TEST_PATTERN:-^TestProm}" ./test/system/telemetry
	command -v temporal >/dev/null || $(MAKE) $(TEMPORAL_CLI)
	PATH="$$PATH:$(CURDIR)/$(dir $(TEMPORAL_CLI))" $(GO_TEST) -tags interop $(PICK) ./test/system/dev

chaos: temporal cluster-up ## Work under faults, checked from outside; writes build/chaos.json. SEED=n picks the seed
	go run ./test/cmd/chaos -seed $(or $(SEED),1) $(CHAOS)

chaos-short: temporal cluster-up ## Each kind of fault once; then three sabotaged builds, which the checker must catch
	go run ./test/cmd/chaos -seed $(or $(SEED),1) -commands 600 -faults 15 -sessions 8 -active 4
	for promise in once order cleanup; do \
		go run ./test/cmd/chaos -sabotage $$promise -commands 150 -faults 1 -sessions 3 -active 3 -patience 20s || exit 1; \
	done

bench: RACE =
bench: export LULLWAKE_TEST_CLUSTER := bench
bench: temporal test-binaries ## Measure beside the baselines, on a cluster of its own; writes build/bench.json. RUN=pattern picks parts
	trap 'go run ./test/cmd/cluster down' EXIT; go run ./test/cmd/cluster up && KUBECONFIG="$(CURDIR)/build/kubeconfig-bench" \
	$(GO_TEST) -v -timeout=2h -tags cluster -run '^$$' -bench "All/($$TEST_PATTERN)" -benchtime 1x ./test/bench/compare $(BENCH)

test-load: RACE =
test-load: temporal test-binaries ## The tests of floods and hostile sandboxes at full size; RUN=pattern picks tests
	$(GO_TEST) -v -timeout=3h $(PICK) ./test/bench/load -full

simulate: ## Take the lifecycle through a million random steps; SEED=n repeats a run
	go test -v -count=1 -timeout=1h -run Simulation ./internal/session/... -rapid.checks=10500 -rapid.seed=$(or $(SEED),0)

histories: RACE =
histories: temporal test-binaries ## Record the workflow histories that the current version lacks
	$(GO_TEST) -v -run 'TestRecord$$' ./test/upgrade -record

lint: $(GOLANGCI_LINT) $(WORKFLOWCHECK) $(SHELLCHECK) $(WEB_TOOLS) ## Lint the Go, under each build tag, the JavaScript and the shell scripts
	$(WEB_TOOLS)/eslint --config .ci/web/eslint.config.js --max-warnings 0 .
	$(SHELLCHECK) .ci/run .ci/timed $$(find deploy examples -name '*.sh')
	$(WORKFLOWCHECK) -test=false ./services/worker
	$(GOLANGCI_LINT) run ./... ./test/...
	$(GOLANGCI_LINT) run --build-tags cluster ./test/...
	$(GOLANGCI_LINT) run --build-tags interop ./test/...

typecheck: $(WEB_TOOLS) ## Check the types of what ships: the Go, and the dashboard's JavaScript
	GOWORK=off go build ./...
	$(WEB_TOOLS)/tsc --project services/gateway/internal/dashboard

cluster-up: ## Start a one-node Kubernetes with agent-sandbox, and write build/kubeconfig
	go run ./test/cmd/cluster up

cluster-down: ## Remove that cluster
	go run ./test/cmd/cluster down

# The first build of Temporal takes minutes, which must not count against a test's time limit.
temporal:
	@go run ./test/cmd/temporal

# Only a debugger needs DWARF, and writing it is much of a link's time.
test-binaries:
	$(CHECKED_GO) build $(RACE) -ldflags=-w -o "$(TEST_BIN)/" ./cmd/...
	go build -ldflags=-w -o "$(TEST_BIN)/" github.com/nats-io/nats-server/v2

build/tools/golangci-lint-%/bin/golangci-lint:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/golangci-lint-$*" --channel conda-forge golangci-lint=$*; \
	else \
		GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$*; \
	fi

$(WEB_TOOLS): .ci/web/package-lock.json
	npm ci --prefix .ci/web --no-audit --no-fund
	touch $@

build/tools/shellcheck-%/bin/shellcheck:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or give make SHELLCHECK=/path/to/shellcheck." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/shellcheck-$*" --channel conda-forge shellcheck=$*

build/tools/workflowcheck-%/bin/workflowcheck:
	GOBIN="$(CURDIR)/$(@D)" go install go.temporal.io/sdk/contrib/tools/workflowcheck@v$*

# The CLI's go.mod has a replace directive, so go install cannot build it.
build/tools/temporal-cli-%/bin/temporal:
	@command -v micromamba >/dev/null || { echo "These tests need the temporal CLI on PATH, or micromamba to install it." >&2; exit 1; }
	micromamba create --yes --quiet --prefix "$(CURDIR)/build/tools/temporal-cli-$*" --channel conda-forge temporalio-cli=$*
