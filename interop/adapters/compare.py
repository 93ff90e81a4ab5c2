"""Builds every adapter whose toolchain is installed, and checks or times them all.

check   holds each to its known failures, and to its row in docs/results.md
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
# `encode` and `decode` are left out: they add work on JSON text that an SDK's users never do.
TASKS = {
    "write-protobuf": "Objects to protobuf",
    "read-protobuf": "Protobuf to objects",
    "reencode": "Protobuf to objects, and back",
    "write-json": "Objects to JSON text",
    "read-json": "JSON text to objects",
}
PROTOBUF = ("write-protobuf", "read-protobuf", "reencode")
JSON = ("write-json", "read-json")
# The columns of the table, and the outcomes that each one counts.
COLUMNS = {
    "Passed": ["identical", "equivalent"],
    "Different": ["different"],
    "Wrongly accepted": ["wrongly-accepted"],
    "Wrongly refused": ["wrongly-refused"],
}
PYTHON = "interop/.venv/bin/python"


@dataclass
class Adapter:
    folder: str
    # Programs on the PATH, and files.
    needs: list[str]
    # Without a command, its Makefile builds one. An empty one stands for the program's own codec.
    command: list[str] | None = None
    tasks: tuple[str, ...] = ("reencode",)
    # A module that PYTHON must find.
    module: str | None = None


def script(
    folder: str,
    interpreter: str,
    needs: list[str],
    tasks: tuple[str, ...],
    module: str | None = None,
) -> Adapter:
    file = f"interop/adapters/{folder}/adapter.{'py' if interpreter == PYTHON else 'mjs'}"
    return Adapter(folder, [interpreter, *needs], [interpreter, file], tasks, module)


ADAPTERS = [
    Adapter("agui-wire", [], [], ()),
    # interop/.venv/bin/pip install ./python
    script("agui-wire-python", PYTHON, [], PROTOBUF + JSON, "agui_wire"),
    # npm run --prefix js build
    script("agui-wire-js", "node", ["js/dist"], ("read-protobuf",)),
    script("typescript", "node", ["interop/node_modules/@ag-ui/proto"], PROTOBUF),
    script("ag-ui-core", "node", ["interop/node_modules/@ag-ui/core"], JSON),
    script("ag_ui_protocol", PYTHON, [], JSON, "ag_ui"),
    Adapter("ag-ui", ["make", "cargo"], tasks=JSON),
    Adapter("agui-rs-proto", ["make", "cargo"], tasks=PROTOBUF),
    script("python", PYTHON, ["protoc"], ("reencode",)),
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
]


def build(adapter: Adapter) -> list[str] | None:
    """Gives the command that starts it, or None if its toolchain is missing."""
    missing = [
        need
        for need in adapter.needs
        if not ((ROOT / need).exists() if "/" in need else shutil.which(need))
    ]
    if adapter.module and not missing:
        imported = subprocess.run(
            [ROOT / PYTHON, "-c", f"import {adapter.module}"], capture_output=True
        )
        missing = [f"{adapter.module} in {PYTHON}"] if imported.returncode else []
    if missing:
        print(f"left out {adapter.folder}: no {', '.join(missing)}", file=sys.stderr)
        return None
    if adapter.command is not None:
        return adapter.command
    subprocess.run(["make", "--silent", "-C", HERE / adapter.folder], check=True, stdout=sys.stderr)
    return [f"target/adapters/{adapter.folder}/adapter"]


def run(program: str, options: list[str], command: list[str]) -> subprocess.CompletedProcess[str]:
    adapter = ["--", *command] if command else []
    return subprocess.run(
        [program, *options, "--json", *adapter], cwd=ROOT, capture_output=True, text=True
    )


def check(program: str, adapter: Adapter, command: list[str]) -> bool:
    known = HERE / adapter.folder / "known-failures.txt"
    options = ["--known-failures", str(known)] if known.exists() else []
    # Our own codec and bindings must give the very bytes.
    options += ["--strict"] if adapter.folder.startswith("agui-wire") else []
    ran = run(program, ["parity", *options], command)
    if ran.returncode != 0:
        print(f"{adapter.folder}: {ran.stderr}", file=sys.stderr)
        return False
    report = json.loads(ran.stdout)
    if unexplained := [check["id"] for check in report["checks"] if check.get("reason") == ""]:
        print(f"{adapter.folder}: no reason for {', '.join(unexplained)}", file=sys.stderr)
        return False
    counts = [sum(report["totals"][name] for name in names) for names in COLUMNS.values()]
    row = f"| {report['implementation']} | {' | '.join(map(str, counts))} |"
    is_listed = row in (ROOT / "docs/results.md").read_text(encoding="utf-8")
    print(row if is_listed else f"{row}  is not in docs/results.md")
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
    parser.add_argument(
        "--only",
        action="append",
        choices=[adapter.folder for adapter in ADAPTERS],
        help="take this adapter, and fail if its toolchain is missing",
    )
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

    chosen = [adapter for adapter in ADAPTERS if not options.only or adapter.folder in options.only]
    installed = [(each, command) for each in chosen if (command := build(each)) is not None]
    if options.only and len(installed) < len(chosen):
        sys.exit(1)
    if options.action == "bench":
        bench(program, installed, options.time)
    elif False in [check(program, adapter, command) for adapter, command in installed]:
        sys.exit(1)


if __name__ == "__main__":
    main()
