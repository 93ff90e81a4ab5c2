#!/usr/bin/env bash
# The wheel must install and work in a clean environment, outside the checkout and with no Rust.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp corpus/traces/pydanticai-tools.{sse,bin} "$scratch"

# The dev profile, as its dependencies are compiled already.
interop/.venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch" \
  --config-settings build-args=--profile=dev .

cd "$scratch"
python3 -m venv environment
clean() { env -i PATH="$scratch/environment/bin" "$@"; }
clean pip install --quiet --disable-pip-version-check --no-index agui_wire-*.whl
clean agui-wire encode pydanticai-tools.sse | cmp - pydanticai-tools.bin
clean agui-wire parity >/dev/null
clean agui-wire gateway --help >/dev/null
