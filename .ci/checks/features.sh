#!/usr/bin/env bash
# Each feature must build alone.
set -euo pipefail
for features in "" $(sed -n '/^\[features\]/,/^$/s/^\([a-z]*\) = .*/\1/p' Cargo.toml | grep -vx 'default\|cli'); do
  echo "features: $features"
  cargo clippy --quiet --locked --lib --no-default-features --features "$features" -- -D warnings
done
