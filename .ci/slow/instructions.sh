#!/usr/bin/env bash
# Counts the instructions of an application's calls, and fails if one takes a tenth more than
# .ci/instructions.tsv says. With --write, rewrites that file. A count, unlike a time, is the same
# on a busy machine.
set -euo pipefail
recorded=.ci/instructions.tsv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo build --quiet --locked --release --manifest-path benches/dependent/Cargo.toml --target-dir target/dependent
valgrind --quiet --tool=callgrind --callgrind-out-file="$scratch/pass" \
  --toggle-collect=calls::counted_pass --dump-after=calls::counted_pass \
  target/dependent/release/calls --count >"$scratch/calls"

pass=0
while IFS=$'\t' read -r items call; do
  pass=$((pass + 1))
  total=$(sed -n 's/^totals: //p' "$scratch/pass.$pass")
  printf '%s\t%d\n' "$call" $((total / items))
done <"$scratch/calls" >"$scratch/counts"

if [ "${1:-}" = --write ]; then
  cp "$scratch/counts" $recorded
fi
# The same calls must be counted as were recorded.
diff <(cut -f1 $recorded) <(cut -f1 "$scratch/counts")
paste "$scratch/counts" $recorded | awk -F '\t' '
  {
    regressed = $2 == 0 || $2 > 1.1 * $4
    printf "%-36s %9d, recorded %9d%s\n", $1, $2, $4, regressed ? "  REGRESSED" : ""
    failed = failed || regressed
  }
  END { exit failed || NR == 0 }
'
