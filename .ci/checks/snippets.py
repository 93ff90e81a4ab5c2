"""Turns rustdoc's list of doc tests, on standard input, into a Rust module for each."""

import json
import re
import sys

tests = json.load(sys.stdin)["doctests"]
if not tests:
    sys.exit("rustdoc listed no snippet")

print("#![allow(warnings)]")
for number, test in enumerate(tests):
    attributes = test["doctest_attributes"]
    if not attributes["rust"] or attributes["compile_fail"] or attributes["ignore"] != "None":
        continue
    snippet = test["doctest_code"]
    wrapper = snippet["wrapper"] or {"before": "", "after": ""}
    # An error names the module, and so the snippet's file and line.
    name = re.sub(r"\W", "_", f"{test['file']}_line_{test['line']}_{number}")
    print(
        f"mod {name} {{",
        snippet["crate_level"],
        wrapper["before"],
        snippet["code"],
        wrapper["after"],
        "}",
        sep="\n",
    )
