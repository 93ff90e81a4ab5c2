#!/usr/bin/env bash
# The program's wheel and the module's must be manylinux, and work side by side in a clean
# environment, outside the checkout and with no Rust. The module's tests then run on what is installed.
set -euo pipefail
root=$PWD
tools=$root/interop/.venv/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp corpus/traces/pydanticai-tools.{sse,bin} "$scratch"

# The dev profile, as its dependencies are compiled already.
CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target} "$tools/pip" wheel --quiet --disable-pip-version-check \
  --no-deps --wheel-dir "$scratch" --config-settings build-args=--profile=dev . ./python

cd "$scratch"
wheels=(agui_wire-*-manylinux*.whl agui_wire_python-*-abi3-manylinux*.whl)
for wheel in "${wheels[@]}"; do
  # auditwheel names the oldest tag that is true of the binary, which must be among the wheel's own.
  tag=$("$tools/auditwheel" show "$wheel" | tr '\n' ' ' | sed -n 's/.*following *platform *tag: *"\([^"]*\)".*/\1/p')
  echo "$wheel is $tag"
  [[ $tag == manylinux* && $wheel == *"$tag"* ]]
done
if for wheel in "${wheels[@]}"; do python3 -m zipfile --list "$wheel" | tail -n +2 | cut -d' ' -f1; done | sort | uniq -d | grep .; then
  echo "Both wheels hold those files." >&2
  exit 1
fi

python3 -m venv environment
clean() { env -i PATH="$scratch/environment/bin" "$@"; }
clean pip install --quiet --disable-pip-version-check --no-index "${wheels[@]}"
clean agui-wire encode pydanticai-tools.sse | cmp - pydanticai-tools.bin
clean agui-wire parity >/dev/null
clean agui-wire gateway --help >/dev/null
# There is no pydantic, SDK or httpx here.
clean python - <<'PYTHON' | cmp - pydanticai-tools.bin
import sys, agui_wire
events = agui_wire.Reader(agui_wire.SSE).feed(open("pydanticai-tools.sse", "rb").read())
sys.stdout.buffer.writelines(map(agui_wire.EventEncoder(agui_wire.PROTOBUF).encode, events))
PYTHON

installed=(environment/lib/python*/site-packages)
export PYTHONPATH=$scratch/${installed[0]} AGUI_WIRE=$scratch/environment/bin/agui-wire
"$tools/stubtest" agui_wire
"$tools/pytest" --quiet -p no:cacheprovider "$root/python/tests"
