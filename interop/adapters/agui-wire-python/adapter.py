"""Our Python module, as an adapter for `agui-wire parity` and `agui-wire bench`.

Events cross as dicts, so that the module's own conversions are checked and timed.
"""

import json
import sys
import timeit
from collections.abc import Callable
from typing import Any

import agui_wire


def write(event: dict[str, Any]) -> bytes:
    # The corpus has the official encoder's bytes, which round a long integer.
    return agui_wire.encode(event, lossy=True)


def parse(text: str) -> Any:
    # Python has no integer -0, and the wire keeps that sign.
    return json.loads(text, parse_int=lambda digits: -0.0 if digits == "-0" else int(digits))


TASKS: dict[str, Callable[[Any], Any]] = {
    "encode": lambda text: write(parse(text)),
    "decode": lambda message: json.dumps(agui_wire.decode(message)),
    "reencode": lambda message: write(agui_wire.decode(message)),
}


def split(chunks: list[str]) -> list[str]:
    reader = agui_wire.Reader(agui_wire.PROTOBUF)
    events = [event for chunk in chunks for event in reader.feed(bytes.fromhex(chunk))]
    return [write(event).hex() for event in events + reader.finish()]


def answer(request: dict[str, Any]) -> dict[str, Any]:
    match request["op"]:
        case "hello":
            return {"name": "agui-wire for Python", "supports": [*TASKS, "split", "time"]}
        case "encode":
            return {"hex": TASKS["encode"](request["json"]).hex()}
        case "decode":
            return {"json": TASKS["decode"](bytes.fromhex(request["hex"]))}
        case "reencode":
            return {"hex": TASKS["reencode"](bytes.fromhex(request["hex"])).hex()}
        case "split":
            return {"frames": split(request["chunks"])}
        case "time" if request["task"] in TASKS:
            task, inputs = TASKS[request["task"]], request["inputs"]
            if request["task"] != "encode":
                inputs = [bytes.fromhex(text) for text in inputs]
            timer = timeit.Timer(lambda: [task(each) for each in inputs])
            return {"seconds": timer.repeat(request["passes"], 1)}
    return {"unsupported": "an unknown operation"}


for line in sys.stdin:
    request = json.loads(line)
    try:
        reply = answer(request)
    except agui_wire.UnknownEventError:
        reply = {"unknown": True}
    except agui_wire.Error as error:
        reply = {"refused": str(error)}
    print(json.dumps({"id": request["id"], **reply}), flush=True)
