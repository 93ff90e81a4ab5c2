#!/usr/bin/env bash
# Builds with the oldest supported compiler, and compares the public API with its listing.
# With --write, rewrites the listing. OLDEST_RUST_BIN is the folder of that compiler's cargo.
set -euo pipefail
# Rustdoc's JSON is unstable, so it comes from one fixed compiler.
oldest() { PATH="$OLDEST_RUST_BIN:$PATH" CARGO_TARGET_DIR=target/oldest RUSTC_BOOTSTRAP=agui_wire cargo "$@"; }

oldest check --quiet --locked
oldest rustdoc --quiet --locked --lib -- -Z unstable-options --output-format json
cargo run --quiet --locked --manifest-path .ci/api/Cargo.toml --target-dir target -- \
  target/oldest/doc/agui_wire.json >target/listing.txt

if [ "${1:-}" = --write ]; then
  cp target/listing.txt .ci/api/listing.txt
elif ! diff --unified=0 .ci/api/listing.txt target/listing.txt; then
  echo "The public API changed. A line that is gone is a break. For additions, run: $0 --write" >&2
  exit 1
fi
