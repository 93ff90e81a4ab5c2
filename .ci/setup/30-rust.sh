# shellcheck shell=bash
# The oldest supported compiler, and the checkers of dependencies.
oldest_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
tools=$PWD/target/tools-$oldest_rust
if [ ! -x "$tools/bin/cargo-deny" ]; then
  micromamba create --quiet --yes --prefix "$tools" --channel conda-forge "rust=$oldest_rust" cargo-machete cargo-deny
fi
export OLDEST_RUST_BIN=$tools/bin
command -v valgrind >/dev/null || apt_install valgrind
command -v shellcheck >/dev/null || apt_install shellcheck
