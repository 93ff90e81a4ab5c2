#!/usr/bin/env bash
# Fails unless the corpus holds exactly what the official codec gives.
set -euo pipefail
node interop/pin-corpus.mjs --check
