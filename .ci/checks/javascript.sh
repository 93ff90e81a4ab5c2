#!/usr/bin/env bash
# Lints and type-checks every script under interop/.
set -euo pipefail
npm run --prefix interop --silent lint
