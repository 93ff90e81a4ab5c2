#!/usr/bin/env bash
# Each feature must build alone, and the snippets in its documentation must compile with it alone.
# Snippets take several minutes more, so they are checked only with --all, or for the features named.
set -euo pipefail

# `cargo test --doc` would generate code for the crate once for each feature, which takes minutes.
# So rustdoc lists the snippets, and they are type-checked together, as a test that exists only here.
snippets=tests/feature_snippets.rs
trap 'rm -f $snippets' EXIT

mapfile -t all < <(echo; sed -n '/^\[features\]/,/^$/s/^\([a-z]*\) = .*/\1/p' Cargo.toml | grep -vx 'default\|cli')
[[ $# == 0 || $1 == --all ]] || all=("$@")

for features in "${all[@]}"; do
  echo "features: $features"
  alone=(--quiet --locked --no-default-features --features "$features")
  cargo clippy "${alone[@]}" --lib -- -D warnings
  (($#)) || continue
  RUSTDOC=$PWD/.ci/checks/unstable-rustdoc cargo rustdoc "${alone[@]}" --lib -- -Z unstable-options --output-format doctest |
    python3 .ci/checks/snippets.py >$snippets
  cargo check "${alone[@]}" --test feature_snippets
done

crates=$(cargo tree --quiet --locked --no-default-features --edges normal,build --prefix none | cut -d' ' -f1,2 | sort -u | wc -l)
if ((crates > 60)); then
  echo "The bare codec compiles $crates crates, and may compile 60." >&2
  exit 1
fi
