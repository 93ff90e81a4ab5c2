# Debian: apt-get install default-jdk-headless libprotobuf-java libgoogle-gson-java protobuf-compiler libprotobuf-dev
PROTO ?= ../../../proto
OUT ?= $(abspath ../../../target/adapters/java)
JARS ?= /usr/share/java/protobuf.jar:/usr/share/java/gson.jar

$(OUT)/adapter: Adapter.java $(wildcard $(PROTO)/*.proto)
	mkdir -p $(OUT)
	protoc -I$(PROTO) --java_out=$(OUT) $(PROTO)/*.proto
	javac -encoding UTF-8 -cp $(JARS) -d $(OUT) $(OUT)/ag_ui/*.java
	javac -Xlint:all,-path -Werror -cp $(OUT):$(JARS) -d $(OUT) Adapter.java
	printf '#!/bin/sh\nexec java -Dprotobuf.version=%s -cp "%s" Adapter\n' \
	  "$$(protoc --version | cut -d' ' -f2)" '$(OUT):$(JARS)' >$@
	chmod +x $@
