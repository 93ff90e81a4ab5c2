#!/usr/bin/env bash
# Builds with the oldest supported compiler, and compares the public API with its listing.
# Whatever the listing says, all of the last release's API must still be there.
# With --write, rewrites the listing. OLDEST_RUST_BIN is the folder of that compiler's cargo.
set -euo pipefail
# Rustdoc's JSON is unstable, so it comes from one fixed compiler.
oldest() { PATH="$OLDEST_RUST_BIN:$PATH" CARGO_TARGET_DIR=target/oldest RUSTC_BOOTSTRAP=agui_wire cargo "$@"; }

oldest check --quiet --locked
oldest rustdoc --quiet --locked --lib -- -Z unstable-options --output-format json
cargo run --quiet --locked --manifest-path .ci/api/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}" -- \
  target/oldest/doc/agui_wire.json >target/listing.txt

# The release's listing is a file, so that a clone with no history has it. Only a release changes it.
released=.ci/api/released.txt
sha256sum --check --quiet <<<"ef686f4ca90992638919e3816ba894ab2eb71f96854a51bd6c1894edf370af63  $released"
gone=$(LC_ALL=C comm -23 <(LC_ALL=C sort -u $released) <(LC_ALL=C sort -u target/listing.txt))
if [ -n "$gone" ]; then
  printf '%s\n' "$gone" "These are in the last release, and are gone. That breaks its users." >&2
  exit 1
fi

if [ "${1:-}" = --write ]; then
  cp target/listing.txt .ci/api/listing.txt
elif ! diff --unified=0 .ci/api/listing.txt target/listing.txt; then
  echo "The public API changed. If that is meant, run: $0 --write" >&2
  exit 1
fi
