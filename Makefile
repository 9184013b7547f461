.PHONY: build dist generate crds tools test test-quick test-node lint fuzz demo bench

build:
	go build -o bin/weir ./cmd/weir

dist:
	@tools/dist.sh

generate: build
	PATH="$(CURDIR)/bin:$$PATH" tools/generate.sh .

crds:
	tools/crds.sh

tools:
	@tools/install.sh

# The end-to-end tests mostly wait, so more run at once than there are cores.
test: tools
	go test -race -count=1 -parallel 6 -timeout 45m ./...

# All that needs no API server.
test-quick:
	go test ./internal/... ./test/image ./test/layout

# The image under a real kubelet, which needs root.
test-node: tools
	@tools/install-node.sh
	go test -tags node -count=1 -v -timeout 90m ./test/node $(if $(RUN),-run '$(RUN)')

lint:
	test -z "$$(gofmt -l cmd internal test | tee /dev/stderr)"
	go vet -tags node ./...
	golangci-lint run ./...
	go mod tidy -diff
	go -C tools mod tidy -diff

fuzz:
	go test ./internal/render -run '^$$' -fuzz FuzzDocuments -fuzztime 1m
	go test ./internal/images/edit -run '^$$' -fuzz FuzzSet -fuzztime 1m
	go test ./internal/object -run '^$$' -fuzz FuzzPattern -fuzztime 1m

demo: tools build
	@go build -o bin/demo ./test/demo
	@exec bin/demo $(if $(FLUX),-flux-v2) $(if $(ONCE),-once)

# It measures the program as it is shipped, which needs less memory than that of make build.
bench: tools
	@tools/build.sh bin/
	@go build -o bin/ ./test/bench
	@exec bin/bench $(BENCH)
