"""Our Python module, as an adapter for `agui-wire parity` and `agui-wire bench`.

Events cross as dicts, so that the module's own conversions are checked and timed.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import agui_wire


def write(event: dict[str, Any]) -> bytes:
    # The corpus has the official encoder's bytes, which round a long integer.
    return agui_wire.encode(event, lossy=True)


def parse(text: str) -> Any:
    # Python has no integer -0, and the wire keeps that sign.
    return json.loads(text, parse_int=lambda digits: -0.0 if digits == "-0" else int(digits))


def read(content_type: str, chunks: Iterable[bytes]) -> list[dict[str, Any]]:
    reader = agui_wire.Reader(content_type)
    return [event for chunk in chunks for event in reader.feed(chunk)] + reader.finish()


def roundtrip(text: str) -> dict[str, Any]:
    # The module reads and writes JSON only as SSE, which has a `data` line for each line of text.
    lines = b"".join(b"data: " + line + b"\n" for line in text.encode().splitlines())
    events = read(agui_wire.SSE, [lines + b"\n"])
    if not events:
        return {"unknown": True}
    return {"json": agui_wire.EventEncoder().encode(events[0]).removeprefix("data: ").rstrip("\n")}


# For each task: what is done to an input before the clock starts, and what is timed.
TASKS: dict[str, tuple[Callable[[str], Any], Callable[[Any], Any]]] = {
    "encode": (str, lambda text: write(parse(text))),
    "decode": (bytes.fromhex, lambda message: json.dumps(agui_wire.decode(message))),
    "reencode": (bytes.fromhex, lambda message: write(agui_wire.decode(message))),
    "read-protobuf": (bytes.fromhex, agui_wire.decode),
    "write-protobuf": (parse, write),
    "read-json": (lambda text: f"data: {text}\n\n".encode(), agui_wire.Reader(agui_wire.SSE).feed),
    "write-json": (parse, agui_wire.EventEncoder().encode),
}
OPERATIONS = ["encode", "decode", "reencode", "roundtrip", "split", "split-sse", "frame", "time"]


def perform(name: str, text: str) -> Any:
    prepare, task = TASKS[name]
    return task(prepare(text))


def time_passes(name: str, texts: list[str], passes: int) -> Iterable[float]:
    prepare, task = TASKS[name]
    inputs = [prepare(text) for text in texts]
    for _ in range(passes):
        start = time.perf_counter()
        for each in inputs:
            task(each)
        yield time.perf_counter() - start


def answer(request: dict[str, Any]) -> dict[str, Any]:
    chunks = map(bytes.fromhex, request.get("chunks", []))
    match request["op"]:
        case "hello":
            return {"name": "agui-wire for Python", "supports": OPERATIONS}
        case "encode":
            return {"hex": perform("encode", request["json"]).hex()}
        case "decode":
            return {"json": perform("decode", request["hex"])}
        case "reencode":
            return {"hex": perform("reencode", request["hex"]).hex()}
        case "roundtrip":
            return roundtrip(request["json"])
        # A `Reader` splits and decodes in one step, so its events are written again.
        case "split":
            return {"frames": [write(event).hex() for event in read(agui_wire.PROTOBUF, chunks)]}
        case "split-sse":
            return {"events": [json.dumps(event) for event in read(agui_wire.SSE, chunks)]}
        case "frame":
            encoder = agui_wire.EventEncoder(agui_wire.PROTOBUF, lossy=True)
            events = [perform("read-protobuf", message) for message in request["hex"]]
            return {"hex": b"".join(map(encoder.encode, events)).hex()}
        case "time" if request["task"] in TASKS:
            passes = time_passes(request["task"], request["inputs"], request["passes"])
            return {"seconds": list(passes)}
    return {"unsupported": "an unknown operation or task"}


for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = answer(request)
    except agui_wire.UnknownEventError:
        reply = {"unknown": True}
    except agui_wire.Error as error:
        reply = {"refused": str(error)}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
