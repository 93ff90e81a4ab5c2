#!/usr/bin/env bash
# Runs the commands that the manual shows, with the program that `cargo test` has built.
set -euo pipefail
python3 .ci/checks/manual.py target/debug/agui-wire README.md docs/*.md
