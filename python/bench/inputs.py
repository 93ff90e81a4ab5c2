"""The benchmark's events: the program's workloads, recordings, and others unlike them."""

import json
import os
import random
import subprocess
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from pydantic import BaseModel

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("AGUI_WIRE", ROOT / "target/debug/agui-wire")

# About this much of each workload's JSON is used, so that many short passes fit in a minute.
BYTES = 300_000

Events = list[dict[str, Any]]
dice = random.Random(1)
WORDS = (ROOT / "LICENSE").read_text("utf-8").split()


class Embedding(BaseModel):
    vector: list[float]


def workload(name: str) -> Events:
    folder = ROOT / "target/workloads"
    if not folder.exists():
        subprocess.run([PROGRAM, "bench", "--export", folder], check=True)
    with (folder / f"{name}.jsonl").open("rb") as file:
        return [json.loads(line) for line in file.readlines(BYTES)[1:]]


def trace(name: str) -> Events:
    lines = (ROOT / f"corpus/traces/{name}.sse").read_bytes().splitlines()
    events = [json.loads(line[len("data:") :]) for line in lines if line.startswith(b"data:")]
    return [event for event in events if event["type"] != "RUN_FINISHED"]


def prose(words: int) -> str:
    return " ".join(dice.choices(WORDS, k=words))


def hanzi(length: int) -> str:
    return "".join(chr(0x4E00 + dice.randrange(3000)) for _ in range(length))


def floats() -> list[float]:
    return [dice.random() for _ in range(1536)]


def new_id() -> str:
    return dice.randbytes(16).hex()


def snapshot(state: Any) -> Events:
    return [{"type": "STATE_SNAPSHOT", "snapshot": state}]


def message(index: int) -> dict[str, str]:
    role, words = ("assistant", 150) if index % 2 else ("user", 15)
    return {"id": new_id(), "role": role, "content": prose(words)}


def dated_row(index: int) -> dict[str, Any]:
    return {"name": prose(3), "n": index, "at": datetime(2026, 1, 1) + timedelta(hours=index)}


INPUTS: dict[str, Callable[[], Events]] = {
    "tokens": lambda: workload("tokens"),
    "agent": lambda: workload("agent"),
    "state": lambda: workload("state"),
    "LangGraph": lambda: trace("langgraph-raw"),
    "Pydantic AI": lambda: trace("pydanticai-tools"),
    "Chinese tokens": lambda: [
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m1", "delta": hanzi(2)} for _ in range(2000)
    ],
    "200 messages": lambda: [
        {"type": "MESSAGES_SNAPSHOT", "messages": [message(index) for index in range(200)]}
    ],
    "floats": lambda: snapshot([floats() for _ in range(4)]),
    "rows by id": lambda: snapshot({new_id(): {"name": prose(3), "n": n} for n in range(1500)}),
    "rows with dates": lambda: snapshot([dated_row(index) for index in range(1000)]),
    "a model of floats": lambda: snapshot(Embedding(vector=floats())),
    "patched floats": lambda: [
        {"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/rows/-", "value": floats()}]}
    ],
    "one long text": lambda: snapshot({"page": "\n".join(prose(12) for _ in range(4000))}),
}
