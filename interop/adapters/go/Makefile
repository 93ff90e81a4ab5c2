# Debian: apt-get install golang-go protoc-gen-go golang-google-protobuf-dev protobuf-compiler libprotobuf-dev
# It builds against Debian's copy of the runtime. In a module of your own, `go get` it instead.
PROTO ?= ../../../proto
OUT ?= $(abspath ../../../target/adapters/go)
FILES := $(notdir $(wildcard $(PROTO)/*.proto))
GO := GO111MODULE=off GOPATH=$(OUT):/usr/share/gocode go

$(OUT)/adapter: adapter.go $(wildcard $(PROTO)/*.proto)
	mkdir -p $(OUT)/src
	protoc -I$(PROTO) --go_out=$(OUT)/src $(FILES:%=--go_opt=M%=agui/) $(FILES)
	test -z "$$(gofmt -l adapter.go)"
	$(GO) vet adapter.go
	$(GO) build -o $@ -ldflags "-X main.version=$$(protoc-gen-go --version | sed 's/.* v//')" adapter.go
