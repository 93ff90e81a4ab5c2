# shellcheck shell=bash
# A virtual environment with the Python linters and all that the Python code imports: whatever a
# requirements.txt under python/, interop/ or examples/ lists.
if ! python3 -c 'import ensurepip, venv' 2>/dev/null; then
  apt_install python3 python3-venv
fi
python3 -m venv interop/.venv
find . \( -name node_modules -o -name .venv -o -name target \) -prune -o \
  \( -path './python/*' -o -path './interop/*' -o -path './examples/*' \) -name requirements.txt -printf '--requirement=%p\0' |
  xargs -0 interop/.venv/bin/pip install --quiet --disable-pip-version-check
