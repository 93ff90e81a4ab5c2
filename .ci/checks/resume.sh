#!/usr/bin/env bash
# Each feature of resumable runs must build alone.
set -euo pipefail
for features in resume redis; do
  cargo clippy --quiet --locked --lib --no-default-features --features "$features" -- -D warnings
done
