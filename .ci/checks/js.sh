#!/usr/bin/env bash
# Lints, type-checks and tests the package in js/ and the example chat, against the program that
# `cargo test` has built.
set -euo pipefail
npm run --prefix js --silent lint
npm test --prefix js --silent
