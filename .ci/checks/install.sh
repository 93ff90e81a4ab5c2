#!/usr/bin/env bash
# The program and the library must work outside the checkout, from the package and from a git URL.
set -euo pipefail
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
trace=$PWD/corpus/traces/pydanticai-tools
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A repository of the working tree, so that what is not yet committed is checked too.
git init --quiet --bare "$scratch/repository"
snapshot() { git --git-dir "$scratch/repository" --work-tree . -c user.name=CI -c user.email= "$@"; }
snapshot add --all
snapshot commit --quiet --message Snapshot
url=file://$scratch/repository

cd "$scratch"
git clone --quiet "$url" clone
cargo package --quiet --locked --no-verify --manifest-path clone/Cargo.toml --target-dir archive
mkdir package
tar --extract --file archive/package/agui-wire-*.crate --directory package --strip-components 1

check_program() {
  cargo install --quiet --debug --locked --force --root installed "$@"
  installed/bin/agui-wire encode "$trace.sse" | cmp - "$trace.bin"
  installed/bin/agui-wire check "$trace.bin" >/dev/null
  installed/bin/agui-wire parity >/dev/null
}

check_library() {
  rm -rf user
  cargo new --quiet --vcs none user
  cat >user/src/main.rs <<'RUST'
use agui_wire::Event;

fn main() {
    let event = Event::text_message_content("m1", "Hello");
    assert_eq!(Event::decode(&event.encode_to_vec()).unwrap(), event);
    assert_eq!(Event::from_json(&event.to_json()).unwrap(), event);
}
RUST
  (cd user && cargo add --quiet --no-default-features "$@" && cargo run --quiet)
  if grep -E '^name = "(tokio|hyper|clap)"' user/Cargo.lock; then
    echo "The bare library must not depend on that." >&2
    exit 1
  fi
}

check_program --path package
check_program --git "$url" agui-wire
check_library --path ../package
check_library --git "$url" agui-wire
