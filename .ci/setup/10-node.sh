# shellcheck shell=bash
# The official AG-UI packages, which tests run as an oracle, and the JavaScript linters.
if ! command -v node >/dev/null || ! command -v npm >/dev/null; then
  apt_install nodejs npm
fi
npm ci --prefix interop --no-audit --no-fund
# Older and other clients, for the gateway's tests.
npm ci --prefix interop/gateway/clients --no-audit --no-fund
