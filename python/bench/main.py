"""Times the module beside what it replaces, and prints each speed as a multiple of the other's.

Usage: python python/bench/main.py [INPUT...]

The two sides take turns, and each figure compares their best passes, by CPU time. Google's runtime
goes through stock.py, a conversion that checks nothing. Long strings gain least, since both sides
mostly copy them.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import stock
from ag_ui.core import Event
from ag_ui.encoder import EventEncoder
from inputs import INPUTS
from pydantic import TypeAdapter

import agui_wire

PASSES = 15

Side = tuple[Callable[[Any], Any], Sequence[Any]]


def seconds(side: Side) -> float:
    call, inputs = side
    start = time.process_time()
    for each in inputs:
        call(each)
    return time.process_time() - start


def speed(ours: Side, theirs: Side) -> str:
    passes = [(seconds(ours), seconds(theirs)) for _ in range(PASSES)]
    return f"{min(each[1] for each in passes) / min(each[0] for each in passes):.1f}"


def row(events: list[dict[str, Any]]) -> list[str]:
    models = TypeAdapter(list[Event]).validate_python(events)
    official = EventEncoder().encode
    sse, frames = agui_wire.EventEncoder().encode, agui_wire.EventEncoder(agui_wire.PROTOBUF).encode
    texts = [model.model_dump_json(by_alias=True) for model in models]
    dicts = [json.loads(text) for text in texts]
    messages = [agui_wire.encode(event) for event in dicts]

    # Both sides must do the same work.
    assert [sse(model) for model in models] == [official(model) for model in models]
    assert [frames(model)[4:] for model in models] == messages
    decoded = [agui_wire.decode(message) for message in messages]
    assert [agui_wire.decode(stock.encode(event)) for event in dicts] == decoded
    assert [agui_wire.decode(stock.encode(stock.decode(each))) for each in messages] == decoded

    return [
        speed((sse, models), (official, models)),
        speed((frames, models), (official, models)),
        speed((agui_wire.encode, dicts), (stock.encode, dicts)),
        speed((agui_wire.decode, messages), (stock.decode, messages)),
        speed((agui_wire.decode, messages), (json.loads, texts)),
    ]


print(
    "| Input | `EventEncoder` to SSE | To protobuf | `encode` | `decode` | `decode` |\n"
    "|---|--:|--:|--:|--:|--:|\n"
    "| *Against* | *Official* | *Official* | *Google's* | *Google's* | *`json.loads`* |"
)
for name in sys.argv[1:] or INPUTS:
    print(f"| {name} | {' | '.join(row(INPUTS[name]()))} |", flush=True)
