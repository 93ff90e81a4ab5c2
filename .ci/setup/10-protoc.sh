# shellcheck shell=bash
# protoc and the google/protobuf/*.proto files it imports, to check our .proto files. No build needs them.
if ! command -v protoc >/dev/null || [ ! -f /usr/include/google/protobuf/struct.proto ]; then
  apt_install protobuf-compiler libprotobuf-dev
fi
