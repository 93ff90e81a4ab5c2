#!/usr/bin/env bash
# Checks the manual's links and length, and runs its commands with the program that `cargo test` has built.
set -euo pipefail
python3 .ci/checks/manual.py target/debug/agui-wire README.md docs/*.md
