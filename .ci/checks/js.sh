#!/usr/bin/env bash
# Lints, type-checks and tests the package in js/ and the example chat, against the program that
# `cargo test` has built. The tests include `parity`, `conform --client` and the package's size.
set -euo pipefail
npm run --prefix js --silent lint
npm test --prefix js --silent
# One small input shows that the benchmark runs, and that all its contestants agree in Chromium too.
node js/bench/main.mjs "short reply" >/dev/null
