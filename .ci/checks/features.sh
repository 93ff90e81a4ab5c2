#!/usr/bin/env bash
# Each feature must build alone.
set -euo pipefail
for features in "" server client tls gzip framed; do
  cargo clippy --quiet --locked --lib --no-default-features --features "$features" -- -D warnings
done
