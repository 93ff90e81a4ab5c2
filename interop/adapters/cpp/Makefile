# Debian: apt-get install g++ nlohmann-json3-dev protobuf-compiler libprotobuf-dev
PROTO ?= ../../../proto
OUT ?= $(abspath ../../../target/adapters/cpp)
CXXFLAGS ?= -std=c++17 -O2 -DNDEBUG

$(OUT)/adapter: adapter.cc $(OUT)/messages.o
	$(CXX) $(CXXFLAGS) -Wall -Wextra -Werror -isystem $(OUT) \
	  -DVERSION=\"$$(protoc --version | cut -d' ' -f2)\" -o $@ $^ -lprotobuf

$(OUT)/messages.o: $(wildcard $(PROTO)/*.proto)
	mkdir -p $(OUT)
	protoc -I$(PROTO) --cpp_out=$(OUT) $^
	$(CXX) $(CXXFLAGS) -r -o $@ $(OUT)/*.pb.cc
