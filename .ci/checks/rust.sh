#!/usr/bin/env bash
# Lints all Rust, and checks the rustdoc and the dependencies.
set -euo pipefail
cargo fmt --check
cargo clippy --quiet --locked --all-targets -- -D warnings

# `--all-targets` leaves these out.
mapfile -t benches < <(sed -n '/^\[\[bench\]\]/{n;s/^name = "\(.*\)"/--bench=\1/p}' Cargo.toml)
cargo clippy --quiet --locked "${benches[@]}" -- -D warnings

for package in benches/dependent benches/peers fuzz python; do
  cargo fmt --manifest-path $package/Cargo.toml --check
  PROTOC=$UPB_PROTOC cargo clippy --quiet --locked --all-features --manifest-path $package/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}" -- -D warnings
done

# Their Makefiles run clippy, where their dependencies are built anyway.
for manifest in interop/adapters/*/Cargo.toml; do
  cargo fmt --manifest-path "$manifest" --check
done

RUSTDOCFLAGS='-D warnings' cargo doc --quiet --locked --no-deps
"$OLDEST_RUST_BIN/cargo-machete"
"$OLDEST_RUST_BIN/cargo-deny" --locked check licenses bans sources
