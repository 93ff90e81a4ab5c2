# shellcheck shell=bash
# What builds and tests the package in js/. Its tests drive the Chromium of 20-http.sh.
npm ci --prefix js --no-audit --no-fund
