#!/usr/bin/env bash
# Lints the benchmarks that `--all-targets` leaves out: the peers' package, and the one that needs Node.
set -euo pipefail
cargo fmt --manifest-path benches/peers/Cargo.toml --check
cargo clippy --manifest-path benches/peers/Cargo.toml --target-dir target -- -D warnings
cargo clippy --bench program -- -D warnings
