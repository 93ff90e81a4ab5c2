# shellcheck shell=bash
# protoc and the google/protobuf/*.proto files it imports, to check our .proto files. No build needs them.
if ! command -v protoc >/dev/null || [ ! -f /usr/include/google/protobuf/struct.proto ]; then
  apt_install protobuf-compiler libprotobuf-dev
fi

# Google's Rust runtime, a peer in benches/peers, takes only the protoc of its own release.
upb_release=$(sed -n 's/^protobuf = { version = "=4\.\(.*\)-release".*/\1/p' benches/peers/Cargo.toml)
export UPB_PROTOC=$PWD/target/protoc-$upb_release/bin/protoc
if [ ! -x "$UPB_PROTOC" ]; then
  micromamba create --quiet --yes --prefix "${UPB_PROTOC%/bin/protoc}" --channel conda-forge "libprotobuf=7.$upb_release"
fi
