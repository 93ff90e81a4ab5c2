#!/usr/bin/env bash
# Lints all Python under python/, interop/, examples/ and .ci/, and type-checks all of it but tests.
set -euo pipefail
tools=interop/.venv/bin
config=interop/pyproject.toml

python_files() {
  find . \( -name node_modules -o -name .venv -o -name target \) -prune -o \
    \( -path './python/*' -o -path './interop/*' -o -path './examples/*' -o -path './.ci/*' \) \
    \( -name '*.py' -o -name '*.pyi' \) "$@" -print0
}

python_files | xargs -0 $tools/ruff check --no-cache --config $config
python_files | xargs -0 $tools/ruff format --no-cache --config $config --check
python_files -not -name 'test_*' -not -path '*/tests/*' |
  xargs -0 $tools/mypy --config-file $config --cache-dir target/mypy
