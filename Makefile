# scripts/tool finds or installs every program but Go itself.
BUF = "$$(scripts/tool buf)"
GOLANGCI_LINT = "$$(scripts/tool golangci-lint)"
BASELINE = proto/baseline.binpb

.NOTPARALLEL:
.PHONY: help build test test-unit test-e2e soak demo generate baseline verify verify-go verify-proto verify-tidy

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-10s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/rollcall
	go build -o bin/rollcall ./cmd/rollcall

demo: ## Sync two local clusters into a local Consul
	@echo 'Building (the first time takes a few minutes)'
	@go build -o .tools/demo ./internal/demo
	@exec .tools/demo

# One after the other, because some end-to-end tests assert time bounds.
test: test-unit test-e2e ## Run all tests with the race detector

test-unit: ## Run all but the end-to-end tests
	go test -race $$(go list ./... | grep -v '/e2e$$')

test-e2e: ## Run the end-to-end tests
	go test -race -timeout 20m ./e2e

soak: ## Run the long chaos, fairness and outage tests
	go test -count 1 -timeout 1h -v -run 'Chaos|Fairness|StaysFlat' ./e2e -soak

generate: ## Generate gen/ from proto/
	$(BUF) generate

baseline: ## Make the present protocol the one that verify protects
	$(BUF) build --exclude-source-info --output $(BASELINE)

verify: verify-proto verify-tidy verify-go ## Run the linters, and check that modules and generated code are current

verify-go:
	go vet ./...
	$(GOLANGCI_LINT) run

verify-proto:
	$(BUF) lint
	$(BUF) format --diff --exit-code
	$(BUF) breaking --against $(BASELINE)
	rm -rf .tools/generated
	$(BUF) generate --output .tools/generated
	diff -ru gen .tools/generated/gen || { echo 'gen/ is stale: run make generate'; exit 1; }

verify-tidy:
	go mod tidy -diff
	go -C tools mod tidy -diff
