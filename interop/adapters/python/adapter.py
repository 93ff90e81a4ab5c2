"""Google's protobuf runtime, as an adapter for `agui-wire parity` and `agui-wire bench`.

It needs `protoc` on the PATH, with which it generates its messages from proto/ as it starts.
"""

import importlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import google.protobuf
from google.protobuf.message import DecodeError, Message

PROTO = Path(__file__).resolve().parents[3] / "proto"


def generate_event_class() -> type[Message]:
    with tempfile.TemporaryDirectory() as folder:
        files = [file.name for file in PROTO.glob("*.proto")]
        subprocess.run(["protoc", f"--python_out={folder}", *files], cwd=PROTO, check=True)
        sys.path.insert(0, folder)
        event: type[Message] = importlib.import_module("events_pb2").Event
        return event


Event = generate_event_class()


def reencode(message: bytes) -> bytes:
    event = Event.FromString(message)
    # Unknown fields are written back as they came, which would hide a fault in the .proto files.
    event.DiscardUnknownFields()
    return event.SerializeToString(deterministic=True)


def time_pass(messages: list[bytes]) -> float:
    start = time.perf_counter()
    for message in messages:
        Event.FromString(message).SerializeToString()
    return time.perf_counter() - start


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if request["op"] == "hello":
        name = f"Python protobuf {google.protobuf.__version__}"
        return {"name": name, "supports": ["reencode", "time"]}
    if request["op"] == "time" and request["task"] == "reencode":
        messages = [bytes.fromhex(text) for text in request["inputs"]]
        return {"seconds": [time_pass(messages) for _ in range(request["passes"])]}
    if request["op"] == "reencode":
        return {"hex": reencode(bytes.fromhex(request["hex"])).hex()}
    return {"unsupported": "an unknown operation"}


for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = answer(request)
    except DecodeError as error:
        reply = {"refused": str(error)}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
