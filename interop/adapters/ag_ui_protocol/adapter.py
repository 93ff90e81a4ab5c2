"""The official Python SDK, as an adapter for `agui-wire parity` and `agui-wire bench`.

The SDK has neither protobuf nor a reader of SSE.
"""

import json
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from ag_ui.core import Event
from pydantic import TypeAdapter, ValidationError

EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def write(event: Event) -> str:
    # This is the text that the SDK's `EventEncoder` sends.
    return event.model_dump_json(by_alias=True)


def roundtrip(text: str) -> str:
    return write(EVENT.validate_json(text))


# For each task: what is done to an input before the clock starts, and what is timed.
TASKS: dict[str, tuple[Callable[[str], Any], Callable[[Any], Any]]] = {
    "roundtrip": (str, roundtrip),
    "read-json": (str, EVENT.validate_json),
    "write-json": (EVENT.validate_json, write),
}


def time_pass(task: Callable[[Any], Any], inputs: list[Any]) -> float:
    start = time.perf_counter()
    for each in inputs:
        task(each)
    return time.perf_counter() - start


def answer(request: dict[str, Any]) -> dict[str, Any]:
    match request["op"]:
        case "hello":
            name = f"ag-ui-protocol {version('ag-ui-protocol')}"
            return {"name": name, "supports": ["roundtrip", "time"]}
        case "roundtrip":
            return {"json": roundtrip(request["json"])}
        case "time" if request["task"] in TASKS:
            prepare, task = TASKS[request["task"]]
            inputs = [prepare(text) for text in request["inputs"]]
            return {"seconds": [time_pass(task, inputs) for _ in range(request["passes"])]}
    return {"unsupported": "an unknown operation or task"}


def refusal(error: ValidationError) -> dict[str, Any]:
    first = error.errors()[0]
    has_unknown_type = first["type"] == "union_tag_invalid" and not first["loc"]
    if has_unknown_type and isinstance(first["input"]["type"], str):
        return {"unknown": True}
    return {"refused": f"{first['loc']}: {first['msg']}"}


for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = answer(request)
    except ValidationError as error:
        reply = refusal(error)
    print(json.dumps({"id": request["id"], **reply}), flush=True)
