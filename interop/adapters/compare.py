"""Builds every adapter whose toolchain is installed, and checks or times them all.

check   holds each to its known failures, and to its row in docs/parity.md
bench   times them on the same workloads, prints a table, and draws docs/parity.svg
"""

import argparse
import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import chart

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
WORKLOADS = ["tokens", "agent", "state"]
TASKS = {
    "reencode": "Re-encode: protobuf to messages, and back",
    "encode": "Encode: JSON text to protobuf",
    "decode": "Decode: protobuf to JSON text",
}
OUTCOMES = [
    "identical",
    "equivalent",
    "sameMessage",
    "changed",
    "wrongly-accepted",
    "wrongly-refused",
    "unsupported",
]


@dataclass
class Adapter:
    folder: str
    # Programs on the PATH, and files.
    needs: list[str]
    # Without a command, its Makefile builds one.
    command: list[str] | None = None
    tasks: tuple[str, ...] = ("reencode",)


ADAPTERS = [
    Adapter(
        "typescript",
        ["node", "interop/node_modules/@ag-ui/proto"],
        ["node", "interop/adapters/typescript/adapter.mjs"],
        tuple(TASKS),
    ),
    Adapter(
        "python",
        ["protoc", "interop/.venv/bin/python"],
        ["interop/.venv/bin/python", "interop/adapters/python/adapter.py"],
    ),
    Adapter(
        "go",
        [
            "make",
            "protoc",
            "go",
            "protoc-gen-go",
            "/usr/share/gocode/src/google.golang.org/protobuf",
        ],
    ),
    Adapter(
        "java",
        ["make", "protoc", "javac", "/usr/share/java/protobuf.jar", "/usr/share/java/gson.jar"],
    ),
    Adapter(
        "cpp",
        ["make", "protoc", "g++", "/usr/include/nlohmann/json.hpp", "/usr/include/google/protobuf"],
    ),
    Adapter("agui-rs-proto", ["make", "cargo"], tasks=tuple(TASKS)),
]


def build(adapter: Adapter) -> list[str] | None:
    """Gives the command that starts it, or None if its toolchain is missing."""
    missing = [
        need
        for need in adapter.needs
        if not ((ROOT / need).exists() if "/" in need else shutil.which(need))
    ]
    if missing:
        print(f"left out {adapter.folder}: no {', '.join(missing)}", file=sys.stderr)
        return None
    if adapter.command:
        return adapter.command
    subprocess.run(["make", "--silent", "-C", HERE / adapter.folder], check=True, stdout=sys.stderr)
    return [f"target/adapters/{adapter.folder}/adapter"]


def run(program: str, options: list[str], command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [program, *options, "--json", "--", *command], cwd=ROOT, capture_output=True, text=True
    )


def check(program: str, adapter: Adapter, command: list[str]) -> bool:
    ran = run(
        program,
        ["parity", "--known-failures", str(HERE / adapter.folder / "known-failures.txt")],
        command,
    )
    if ran.returncode != 0:
        print(f"{adapter.folder}: {ran.stderr}", file=sys.stderr)
        return False
    report = json.loads(ran.stdout)
    same = report["sameMessage"]
    totals = {
        **report["totals"],
        "sameMessage": same,
        "changed": report["totals"]["different"] - same,
    }
    row = f"| {report['implementation']} | {' | '.join(str(totals[name]) for name in OUTCOMES)} |"
    is_listed = row in (ROOT / "docs/parity.md").read_text(encoding="utf-8")
    print(row if is_listed else f"{row}  is not in docs/parity.md")
    return is_listed


def time_ratio(
    program: str, command: list[str], task: str, workload: str, seconds: str
) -> tuple[str, float] | None:
    """Its name and its time over agui-wire's in one run, or None if it gets the workload wrong."""
    ran = run(
        program, ["bench", "--task", task, "--workload", workload, "--time", seconds], command
    )
    if ran.returncode != 0:
        print(ran.stderr, end="", file=sys.stderr)
        return None
    report: dict[str, Any] = json.loads(ran.stdout)
    if report["debugBuild"]:
        sys.exit("a debug build of agui-wire gives no figures that count")
    return report["adapter"], report["workloads"][0]["tasks"][task]["ratio"]


def bench(program: str, installed: list[tuple[Adapter, list[str]]], seconds: str) -> None:
    print(
        f"| Task | Implementation | {' | '.join(WORKLOADS)} |\n|---|---|{'--:|' * len(WORKLOADS)}"
    )
    panels: dict[str, chart.Panel] = {}
    for task, title in TASKS.items():
        panel = panels[title] = {"agui-wire": [1.0] * len(WORKLOADS)}
        for adapter, command in installed:
            if task not in adapter.tasks:
                continue
            timed = [
                time_ratio(program, command, task, workload, seconds) for workload in WORKLOADS
            ]
            name = next((result[0] for result in timed if result), adapter.folder)
            panel[name] = [result[1] if result else None for result in timed]
            cells = ["cannot" if ratio is None else f"{ratio:.1f}" for ratio in panel[name]]
            print(f"| {task} | {name} | {' | '.join(cells)} |", flush=True)
    # The manual's chart has every adapter.
    file = "docs/parity.svg" if len(installed) == len(ADAPTERS) else "target/parity.svg"
    print(f"The chart is in {file}.", file=sys.stderr)
    (ROOT / file).parent.mkdir(exist_ok=True)
    (ROOT / file).write_text(chart.draw(panels, WORKLOADS), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python3 -m interop.adapters.compare",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("action", choices=["check", "bench"])
    parser.add_argument("--program", help="the agui-wire to use [default: build this checkout's]")
    parser.add_argument(
        "--time", default="1", metavar="SECONDS", help="how long to measure each figure"
    )
    options = parser.parse_args()
    if options.program:
        program = str(Path(shutil.which(options.program) or options.program).absolute())
    else:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
        program = str(ROOT / "target/release/agui-wire")

    installed = [(adapter, command) for adapter in ADAPTERS if (command := build(adapter))]
    if not installed:
        sys.exit("no adapter is installed")
    if options.action == "bench":
        bench(program, installed, options.time)
    elif False in [check(program, adapter, command) for adapter, command in installed]:
        sys.exit(1)


if __name__ == "__main__":
    main()
