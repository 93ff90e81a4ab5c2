#!/usr/bin/env bash
# Lints every shell script.
set -euo pipefail
shellcheck .ci/run .ci/*/*.sh .ci/checks/unstable-rustdoc fuzz/run
