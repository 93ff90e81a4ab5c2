#!/usr/bin/env bash
# Builds with the oldest supported compiler. OLDEST_RUST_BIN is the folder of that compiler's cargo.
set -euo pipefail
PATH="$OLDEST_RUST_BIN:$PATH" CARGO_TARGET_DIR=target/oldest cargo check --quiet --locked
